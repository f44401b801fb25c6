"""Static resolution of imports, for kinpipe's modules and for a study's stages, extensions and helper modules.

A helper module may be anywhere in the study, including its root and directories without `__init__.py`.
"""

import ast
from collections.abc import Iterator
from pathlib import Path

from kinpipe.runtime.errors import KinpipeError

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]


def parse_module(path: Path) -> ast.Module:
    """Return the syntax tree of the Python file at `path`."""
    try:
        return ast.parse(path.read_bytes())
    except SyntaxError as error:
        raise KinpipeError(f"{path}, line {error.lineno}, is not valid Python: {error.msg}.") from None


def is_kinpipe_module(module: str) -> bool:
    """Return whether the dotted name `module` is inside the kinpipe package."""
    return module.partition(".")[0] == PACKAGE_DIRECTORY.name


def find_source(module: str, study_root: Path | None) -> Path | None:
    """Return the file of the dotted name `module` in kinpipe or under `study_root`, or None if there is none."""
    root = PACKAGE_DIRECTORY.parent if is_kinpipe_module(module) else study_root
    if root is None:
        return None
    path = root.joinpath(*module.split("."))
    return next(filter(Path.is_file, [path / "__init__.py", path.with_suffix(".py")]), None)


def _list_prefixes(parts: list[str]) -> list[str]:
    return [".".join(parts[:length]) for length in range(1, len(parts) + 1)]


def iter_imported_names(node: ast.AST, package: list[str]) -> Iterator[str]:
    """Yield the absolute dotted names that `node` itself imports, in a module of `package`."""
    match node:
        case ast.Import(aliases):
            yield from (alias.name for alias in aliases)
        case ast.ImportFrom(module, aliases, level):
            parent = package[: len(package) + 1 - level] if level else []
            yield from (".".join([*parent, *filter(None, [module]), alias.name]) for alias in aliases)
        case ast.Call(ast.Name("import_module") | ast.Attribute(attr="import_module"), [ast.Constant(str(name))]):
            yield name


def resolve_import(name: str, package: list[str], study_root: Path | None) -> list[str]:
    """Return the modules that importing the dotted `name` from a module of `package` depends on.

    That is the innermost module for a name in kinpipe, every enclosing package too for a name in the study, and the
    top-level name for a third-party or standard library.
    """
    parts = name.split(".")
    if is_kinpipe_module(name):
        return next(([module] for module in reversed(_list_prefixes(parts)) if find_source(module, None)), [])
    # A module can import a sibling by its bare name, after adding its own directory to `sys.path`.
    sibling_names = _list_prefixes([*package, *parts])[len(package) :]
    modules = [module for module in [*_list_prefixes(parts), *sibling_names] if find_source(module, study_root)]
    is_top_level = bool(modules) and modules[0] not in sibling_names
    return modules if is_top_level else [*modules, parts[0]]
