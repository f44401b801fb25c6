"""No module is dead, and heavy libraries load only where they are needed. `lint-imports` checks the layers."""

import ast
import re
import subprocess
import sys
from pkgutil import resolve_name

import grimp
import pytest

from tests.helpers.studies import CHECKOUT

MODULES = [
    ".".join(path.relative_to(CHECKOUT).with_suffix("").parts) for path in (CHECKOUT / "kinpipe").rglob("[!_]*.py")
]
STORED_KEYS = {"kinpipe.surroundings"}  # Parquet metadata keys that look like module paths.
# The import paths in the manual of release 0.2.
RELEASED_NAMES = [
    "kinpipe.api.Traces.load",
    "kinpipe.datasets.labels.Labels",
    "kinpipe.datasets.labels.read_files",
    "kinpipe.datasets.labels.read_links",
    "kinpipe.datasets.manifest.VIDEO_LAYOUTS",
    "kinpipe.datasets.photos.PHOTO_LAYOUTS",
    "kinpipe.datasets.photos.PhotoSet.of",
    "kinpipe.datasets.sheets.Row",
    "kinpipe.faces.encoders.ENCODERS",
    "kinpipe.faces.encoders.FaceNetwork",
    "kinpipe.faces.encoders.torch_network",
    "kinpipe.models.catalogue.MODELS",
    "kinpipe.models.network.Network",
    "kinpipe.rppg.METHODS",
    "kinpipe.runtime.errors.raise_all",
]
# The face models read photos, and the sensor evaluation reads recordings.
TRAINING_AND_EVALUATION_MODULES = [
    module
    for module in MODULES
    if module.split(".")[1] in ("protocol", "models", "evaluation") and module.split(".")[2] not in ("photo", "sensor")
]
IMPORT_WITHOUT_LIBRARIES = """
import sys
class Absent:
    def find_spec(self, name, *_):
        if name in {absent}:
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
import {modules}
"""


def test_every_module_is_reached_from_a_stage_a_command_or_the_api():
    graph = grimp.build_graph("kinpipe", "stages", cache_dir=None)
    roots = ["kinpipe", "kinpipe.api", *graph.find_children("stages")]
    assert set(MODULES) - {module for root in roots for module in graph.find_upstream_modules(root)} == {"kinpipe.api"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        (
            ["benchmarks.training", *TRAINING_AND_EVALUATION_MODULES],
            "dvc dlib av cv2 pydantic ruamel rich typer matplotlib psutil grimp platformdirs",
        ),
        (["kinpipe.cli.pulse", "kinpipe.cli.check", "kinpipe.api"], "torch dvc"),
        (["kinpipe.cli.main", "stages.fingerprint", "stages.fusion"], "numpy"),
    ],
)
def test_modules_import_without_libraries_that_they_do_not_need(modules, absent):
    code = IMPORT_WITHOUT_LIBRARIES.format(absent=absent.split(), modules=", ".join(modules))
    process = subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr


def iter_module_strings():
    """Yield each string in the Python sources that is a dotted path in kinpipe or stages, and each `-m` argument."""
    for directory in ("kinpipe", "stages", "benchmarks", "tests"):
        for path in (CHECKOUT / directory).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Constant) and re.fullmatch(r"(kinpipe|stages)(\.\w+)+", str(node.value)):
                    yield node.value
    for path in [CHECKOUT / "Makefile", CHECKOUT / "dvc.yaml", CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")]:
        yield from re.findall(r"-m ((?:kinpipe|stages|benchmarks)(?:\.\w+)+)", path.read_text())


def is_resolvable(name):
    if CHECKOUT.joinpath(*name.split(".")).with_suffix(".py").is_file():
        return True
    try:
        resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True


def test_every_module_path_in_a_string_exists():
    names = set(iter_module_strings()) - STORED_KEYS
    assert "stages.fingerprint" in names
    assert sorted(name for name in names if not is_resolvable(name)) == []


def test_released_import_paths_exist():
    assert [name for name in RELEASED_NAMES if not is_resolvable(name)] == []


def test_no_test_module_is_imported():
    graph = grimp.build_graph("tests", cache_dir=None)
    test_modules = [module for module in graph.modules if re.search(r"\.(test_\w+|conftest)$", module)]
    assert __name__ in test_modules
    assert [module for module in test_modules if graph.find_modules_that_directly_import(module)] == []


def test_packages_hold_no_code_that_a_fingerprint_would_miss():
    for path in CHECKOUT.glob("kinpipe/*/**/__init__.py"):
        statements = [node for node in ast.parse(path.read_bytes()).body if "__all__" not in ast.unparse(node)]
        assert all(isinstance(node, (ast.Expr, ast.ImportFrom)) for node in statements), path


def test_each_html_template_is_named_after_the_module_that_fingerprints_it():
    assert [path for path in CHECKOUT.glob("kinpipe/**/*.html") if not path.with_suffix(".py").is_file()] == []
