"""Fingerprints of modules: a hash of their code and of all that it imports, and the versions of the libraries used.

Comments, docstrings and formatting are ignored, as are kinpipe's own error messages, log calls and progress labels.
The message of an `Unusable` error counts, since it is written into the outputs.
"""

import ast
import sys
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from kinpipe.runtime.hashing import hash_file, hash_values
from kinpipe.runtime.imports import (
    PACKAGE_DIRECTORY,
    find_source,
    is_kinpipe_module,
    iter_imported_names,
    parse_module,
    resolve_import,
)
from kinpipe.runtime.registry import EXTENSIONS_PACKAGE
from kinpipe.runtime.stat_cache import StatCache
from kinpipe.runtime.study_root import find_study_root

# These validate, schedule, store and report work. They cannot change a result.
_EXCLUDED_MODULES = {
    "kinpipe.runtime.cache",
    "kinpipe.runtime.cluster",
    "kinpipe.runtime.console",
    "kinpipe.runtime.errors",
    "kinpipe.runtime.files",
    "kinpipe.runtime.fingerprint",
    "kinpipe.runtime.hub",
    "kinpipe.runtime.parallel",
    "kinpipe.runtime.params",
    "kinpipe.runtime.process",
    "kinpipe.runtime.registry",
    "kinpipe.runtime.study_root",
    "kinpipe.version",
}
# The same for libraries, as kinpipe and the stages use them. They count where an extension imports them.
_EXCLUDED_LIBRARIES = {"google", "joblib", "pooch", "psutil", "pydantic", "ruamel"}
_MESSAGE_FUNCTIONS = {"KinpipeError", "raise_all", "problems.append"}
_LOG_FUNCTIONS = {f"{name}.{level}" for name in ("logger", "_logger") for level in ("debug", "info", "warning")}
_PROGRESS_FUNCTIONS = {"compute_missing", "map_parallel", "track_progress"}
_PROGRESS_LABEL_KEYWORD = "description"
# Searching all installed distributions for these import names would take a third of a second in every stage.
_DISTRIBUTIONS = {"cv2": "opencv-python-headless", "dlib": "dlib-bin", "PIL": "pillow", "sklearn": "scikit-learn"}
_NON_DATA_SUFFIXES = (".py", ".pyc", ".md")  # An extension may read any other file in extensions/.


@dataclass(frozen=True)
class Fingerprint:
    """Identifies the code behind a result. The field names are keys in model files."""

    code: str
    libraries: dict[str, str]  # The version of each distribution.


class _ModuleSummary(NamedTuple):
    code_hash: str
    imports: list[str]  # Modules of kinpipe and of the study, and top-level names of libraries.


_preloaded_summaries: dict[str, _ModuleSummary] = {}


def _get_called_name(node: object) -> str | None:
    match node:
        case ast.Call(ast.Name(name)):
            return name
        case ast.Call(ast.Attribute(ast.Name(owner), name)):
            return f"{owner}.{name}"
    return None


class _Normalizer:
    """Flattens a syntax tree into the tokens that can affect a result, and collects its imports in the same pass."""

    def __init__(self, package: list[str], ignore_messages: bool) -> None:
        self._package = package
        self._ignore_messages = ignore_messages
        self.tokens: list[object] = []
        self.imported_names: set[str] = set()

    def _is_ignored(self, node: object) -> bool:
        """Return whether `node` is a docstring or an ignored log call."""
        return isinstance(node, ast.Expr) and (
            isinstance(node.value, ast.Constant)
            or (self._ignore_messages and _get_called_name(node.value) in _LOG_FUNCTIONS)
        )

    def visit(self, node: object) -> None:
        """Append the tokens of `node`, without the empty fields in which versions of Python differ."""
        if not isinstance(node, ast.AST):
            self.tokens.append([node])
            return
        fields = dict(ast.iter_fields(node))
        if isinstance(node, (ast.Call, ast.Import, ast.ImportFrom)):
            self.imported_names.update(iter_imported_names(node, self._package))
            called_name = _get_called_name(node) if self._ignore_messages else None
            if called_name in _MESSAGE_FUNCTIONS:
                fields = {"func": fields["func"]}
            elif called_name in _PROGRESS_FUNCTIONS:
                fields["keywords"] = [item for item in fields["keywords"] if item.arg != _PROGRESS_LABEL_KEYWORD]
        elif isinstance(node, ast.If) and isinstance(node.test, ast.Name) and node.test.id == "TYPE_CHECKING":
            del fields["body"]
        self.tokens.append(type(node).__name__)
        for name, value in fields.items():
            if isinstance(value, list):
                children = [child for child in value if not self._is_ignored(child)]
            else:
                children = [] if value is None else [value]
            if children:
                self.tokens.append(name)
                for child in children:
                    self.visit(child)
        self.tokens.append(")")


@cache
def _summarize_module(module: str, study_root: Path | None) -> _ModuleSummary | None:
    """Return the summary of `module`, with the HTML template of the same stem, or None if it is a library."""
    if module in _preloaded_summaries:
        return _preloaded_summaries[module]
    path = find_source(module, study_root)
    if path is None:
        return None
    package = module.split(".")[: None if path.stem == "__init__" else -1]
    # Messages are recognized by function name, which is reliable only in kinpipe's own code.
    in_kinpipe = is_kinpipe_module(module)
    normalizer = _Normalizer(package, ignore_messages=in_kinpipe)
    normalizer.visit(parse_module(path))
    if in_kinpipe:
        resolved = (resolve_import(name, [], None) for name in normalizer.imported_names)
    else:
        names = normalizer.imported_names | ({".".join(package)} if package else set())
        resolved = (resolve_import(name, package, study_root) for name in names)
    imports = set().union(*resolved) - _EXCLUDED_MODULES
    if in_kinpipe or package == ["stages"]:
        imports -= _EXCLUDED_LIBRARIES
    template_path = path.with_suffix(".html")
    template = template_path.read_text("utf-8") if template_path.is_file() else None
    return _ModuleSummary(hash_values(normalizer.tokens, template), sorted(imports))


def _summarize_library() -> dict[str, _ModuleSummary | None]:
    paths = (path.relative_to(PACKAGE_DIRECTORY.parent) for path in PACKAGE_DIRECTORY.rglob("[!_.]*.py"))
    modules = [".".join(path.with_suffix("").parts) for path in paths if path.parts[1] != "template"]
    return {module: _summarize_module(module, None) for module in modules}


def preload_library_summaries(stat_cache: StatCache) -> None:
    """Take the hashes and imports of kinpipe's modules from `stat_cache`, which is much faster than parsing them."""
    key = hash_values(str(PACKAGE_DIRECTORY), sys.version)
    summaries = stat_cache.get_or_compute(key, lambda: [PACKAGE_DIRECTORY], _summarize_library)
    _preloaded_summaries.update({module: _ModuleSummary(*fields) for module, fields in summaries.items() if fields})


def find_dependencies(*modules: str, study_root: Path | None = None) -> set[str]:
    """Return `modules`, and each module and library that they import transitively, apart from the excluded ones."""
    visited: set[str] = set()
    pending = set(modules)
    while pending:
        visited.add(module := pending.pop())
        if summary := _summarize_module(module, study_root):
            pending |= set(summary.imports) - visited
        elif is_kinpipe_module(module):
            raise ModuleNotFoundError(f"Cannot fingerprint {module}, which does not exist.")
    return visited


@cache
def _get_versions(library: str) -> dict[str, str]:
    """Return the version of each distribution that provides the import name `library`; none if it is absent."""
    distribution = _DISTRIBUTIONS.get(library, library)
    try:
        return {distribution: metadata.version(distribution)}
    except metadata.PackageNotFoundError:
        distributions = metadata.packages_distributions().get(library, []) if library and find_spec(library) else []
        return {name: metadata.version(name) for name in distributions}


@cache
def _hash_extension_data(study_root: Path) -> list[tuple[str, str]]:
    paths = sorted((study_root / EXTENSIONS_PACKAGE).rglob("[!.]*"))
    data_paths = [path for path in paths if path.is_file() and path.suffix not in _NON_DATA_SUFFIXES]
    return [(path.relative_to(study_root).as_posix(), hash_file(path)) for path in data_paths]


def compute_fingerprint(*modules: str) -> Fingerprint:
    """Return the fingerprint of `modules`, dotted names in kinpipe or in the study of the working directory."""
    study_root = None if all(map(is_kinpipe_module, modules)) else find_study_root()
    dependencies = sorted(find_dependencies(*modules, study_root=study_root))
    hashes: list[object] = []
    versions: dict[str, str] = {}
    for name in dependencies:
        if summary := _summarize_module(name, study_root):
            hashes.append(summary.code_hash)
        elif name not in sys.stdlib_module_names:
            versions |= _get_versions(name)
    if study_root and any(name.partition(".")[0] == EXTENSIONS_PACKAGE for name in dependencies):
        hashes += _hash_extension_data(study_root)
    return Fingerprint(hash_values(hashes), versions)


def hash_study_code(*modules: str) -> str:
    """Return a hash of the study's `modules`, the study's code that they import, and the data in extensions/."""
    study_root = find_study_root()
    assert study_root
    names = sorted(name for name in find_dependencies(*modules, study_root=study_root) if not is_kinpipe_module(name))
    summaries = filter(None, (_summarize_module(name, study_root) for name in names))
    return hash_values([summary.code_hash for summary in summaries], _hash_extension_data(study_root))
