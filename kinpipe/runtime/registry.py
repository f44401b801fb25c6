"""Registries of named components, such as rPPG methods, to which the files in a study's extensions/ can add.

The files are parsed, not imported, to find the names that they register. A file is imported only when one of its
names is requested, so a user's network does not make the video stages import torch.
"""

import ast
import subprocess
import sys
import warnings
from collections.abc import Iterator, MutableMapping
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TypeVar

from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.imports import PACKAGE_DIRECTORY, parse_module
from kinpipe.runtime.study_root import find_study_root

T = TypeVar("T")
EXTENSIONS_PACKAGE = "extensions"


@cache
def _list_extension_files(working_directory: Path) -> list[Path]:
    """Return the extension files of the study that contains `working_directory`.

    Git must trust the study, so that another user cannot place code in a shared ancestor directory such as /tmp.
    """
    study_root = find_study_root(working_directory)
    paths = sorted((study_root / EXTENSIONS_PACKAGE).glob("[!.]*.py")) if study_root else []
    if not paths:
        return []
    if subprocess.run(["git", "rev-parse", "--git-dir"], cwd=study_root, capture_output=True, check=False).returncode:
        warnings.warn(f"Ignoring the extensions in {study_root}: git does not trust that directory.", stacklevel=1)
        return []
    return paths


def find_extension_root() -> Path | None:
    """Return the root of the current study if its extensions may be imported, and otherwise None."""
    paths = _list_extension_files(Path.cwd())
    return paths[0].parents[1] if paths else None


def add_study_to_import_path() -> None:
    """Make the current study's extensions and helper modules importable, in this process and in its workers."""
    study_root = find_extension_root()
    if study_root is None or str(study_root) in sys.path:
        return
    if study_root != PACKAGE_DIRECTORY.parent and (study_root / PACKAGE_DIRECTORY.name / "__init__.py").is_file():
        raise KinpipeError(
            f"Cannot load the extensions in {study_root}: it has another copy of kinpipe, which workers would import. "
            "Run `kinpipe init . --upgrade` there, or use that copy with `python -m kinpipe`."
        )
    sys.path.insert(0, str(study_root))


def _iter_registered_names(path: Path, registry_name: str) -> Iterator[str]:
    for node in ast.walk(parse_module(path)):
        match node:
            case ast.Subscript(ast.Name(target) | ast.Attribute(attr=target), ast.Constant(str(name)), ast.Store()):
                if target == registry_name:
                    yield name


@cache
def _scan_extensions(working_directory: Path, registry_name: str) -> dict[str, str]:
    modules: dict[str, str] = {}
    for path in _list_extension_files(working_directory):
        module = f"{EXTENSIONS_PACKAGE}.{path.stem}"
        for name in _iter_registered_names(path, registry_name):
            if "." in path.stem:
                raise KinpipeError(f"Python cannot import {path}, whose name has a second dot. Rename it.")
            if modules.setdefault(name, module) != module:
                raise KinpipeError(f"Both {modules[name]} and {module} add {name!r} to {registry_name}. Keep one.")
    return modules


def find_extension_modules(registry_name: str) -> dict[str, str]:
    """Return the module of each name that an extension registers, as in `<registry_name>["name"] = ...`."""
    return _scan_extensions(Path.cwd(), registry_name)


def get_extension_modules(registry_name: str, name: str) -> list[str]:
    """Return the extension module that adds `name` to `registry_name`, or an empty list for a built-in name."""
    return [module for registered, module in find_extension_modules(registry_name).items() if registered == name]


class Registry(MutableMapping[str, T]):
    """Maps names to components: the built-in ones first, then those of the current study's extensions.

    Args:
        registry_name: Name of the variable that holds this registry, by which extensions refer to it.
        built_in: kinpipe's own components. An extension may not reuse their names.
    """

    def __init__(self, registry_name: str, built_in: dict[str, T]) -> None:
        self._registry_name = registry_name
        self._built_in_names = set(built_in)
        self._entries = dict(built_in)

    def _find_modules(self) -> dict[str, str]:
        modules = find_extension_modules(self._registry_name)
        if conflicts := modules.keys() & self._built_in_names:
            name = min(conflicts)
            raise KinpipeError(
                f"{modules[name]} adds {name!r} to {self._registry_name}, which has that name. Choose another."
            )
        return modules

    def __getitem__(self, name: str) -> T:
        if module := self._find_modules().get(name):
            add_study_to_import_path()
            import_module(module)
            if name not in self._entries:
                raise KinpipeError(f"{module} must assign {self._registry_name}[{name!r}] when it is imported.")
        return self._entries[name]

    def __setitem__(self, name: str, entry: T) -> None:
        self._entries[name] = entry

    def __delitem__(self, name: str) -> None:
        del self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._entries, *self._find_modules()]))

    def __contains__(self, name: object) -> bool:
        return name in list(self)

    def __len__(self) -> int:
        return sum(1 for _ in self)
