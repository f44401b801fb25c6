"""What counts as a change of code."""

import ast
import inspect

import pytest
from hypothesis import given
from hypothesis import strategies as st

import kinpipe.runtime.fingerprint as fingerprint_module
from kinpipe.runtime import errors, imports
from kinpipe.runtime.console import track_progress
from kinpipe.runtime.fingerprint import compute_fingerprint, find_dependencies
from kinpipe.runtime.parallel import compute_missing, map_parallel
from kinpipe.video.align import AlignParams
from kinpipe.video.decode import DecodeParams

LIBRARY_SOURCE = f'''
"""A module."""
def double(x, items):
    """Doubles."""
    if x < 0:
        raise KinpipeError("Negative")
    if x > 9:
        raise Unusable("too large")
    {map_parallel.__name__}(double, items, {fingerprint_module._PROGRESS_LABEL_KEYWORD}="Working")
    scale(x, activity=0.1, description=0.2)
    return [0, 2 * x, None]
'''


def clear_caches():
    fingerprint_module._summarize_module.cache_clear()
    fingerprint_module._hash_extension_data.cache_clear()


@pytest.fixture
def fingerprint_files(tmp_path, monkeypatch):
    """Return a function that writes `files` into a directory that holds a study and kinpipe, and fingerprints it."""
    (tmp_path / "params.yaml").write_text("decode:\nroi:\nrppg:\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(imports, "PACKAGE_DIRECTORY", tmp_path / "kinpipe")

    def write_and_fingerprint(files, module="extensions.mine"):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text.encode())
        clear_caches()
        return compute_fingerprint(module)

    yield write_and_fingerprint
    clear_caches()


def is_library_edit_detected(old, new, fingerprint_files):
    assert old in LIBRARY_SOURCE
    module = f"{imports.PACKAGE_DIRECTORY.name}.sample"
    before = fingerprint_files({"kinpipe/sample.py": LIBRARY_SOURCE}, module)
    return fingerprint_files({"kinpipe/sample.py": LIBRARY_SOURCE.replace(old, new)}, module) != before


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("A module", "Another"),
        ('    """Doubles."""', "    # A comment.\n\n    logger.info(x)"),
        ("Negative", "Below zero"),
        ("Working", "Busy"),
        ("2 * x", "(2*x)"),
        ("\n", "\r\n"),
    ],
)
def test_comments_formatting_and_messages_of_the_library_are_ignored(old, new, fingerprint_files):
    assert not is_library_edit_detected(old, new, fingerprint_files)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2 * x", "2.0 * x"),
        ("0.1", "0.9"),
        ("0.2", "0.9"),
        ("x < 0", "x <= 0"),
        ("too large", "too big"),
        ("[0, ", "[False, "),
        (", None]", "]"),
        (f"    {map_parallel.__name__}", f"        {map_parallel.__name__}"),
    ],
)
def test_code_edit_in_the_library_changes_the_fingerprint(old, new, fingerprint_files):
    assert is_library_edit_detected(old, new, fingerprint_files)


LITERALS = st.recursive(
    st.sampled_from([0, 1, None, ")", "List", "elts"]), lambda children: st.lists(children, max_size=3)
)


@given(LITERALS, LITERALS)
def test_tokens_are_equal_only_for_equal_literals(first, second):
    normalizers = [fingerprint_module._Normalizer([], ignore_messages=False) for _ in range(2)]
    for normalizer, value in zip(normalizers, (first, second), strict=True):
        normalizer.visit(ast.parse(f"x = {value!r}"))
    assert (normalizers[0].tokens == normalizers[1].tokens) == (first == second)


@pytest.mark.parametrize(
    ("statement", "helper_path"),
    [
        ("import helper", "helper.py"),
        ("from helper import GAIN", "helper.py"),
        ("from lab.filters import GAIN", "lab/filters.py"),
        ("import lab.filters", "lab/__init__.py"),
        ("from extensions.lab import filters", "extensions/lab/filters.py"),
        ("from .lab.filters import *", "extensions/lab/filters.py"),
        ("from . import helper", "extensions/helper.py"),
        ("import helper", "extensions/helper.py"),
        ("importlib.import_module('lab.filters')", "lab/filters.py"),
        ("pass", "extensions/__init__.py"),
        ("pass", "extensions/gains.txt"),
    ],
)
def test_helper_edit_changes_the_fingerprint(statement, helper_path, fingerprint_files):
    before = fingerprint_files({"extensions/mine.py": statement, helper_path: "GAIN = 1"})
    assert fingerprint_files({helper_path: "GAIN = 2"}) != before


def test_unimported_module_is_not_in_the_fingerprint(fingerprint_files):
    before = fingerprint_files({"extensions/mine.py": "import os", "notes.py": "GAIN = 1"})
    assert fingerprint_files({"notes.py": "GAIN = 2"}) == before


@pytest.mark.parametrize("library", ["scipy", "joblib"])
def test_library_of_a_helper_is_in_the_fingerprint(library, fingerprint_files):
    files = {"extensions/mine.py": "import helper", "helper.py": f"from {library}.module import function"}
    assert list(fingerprint_files(files).libraries) == [library]


@pytest.mark.parametrize(
    "code", ["f(activity={})", "progress(activity={})", "print(f({}))", "logger.info(f({}))", "problems.append({})"]
)
def test_no_call_in_an_extension_is_ignored_by_name(code, fingerprint_files):
    before = fingerprint_files({"extensions/mine.py": code.format(0.1)})
    assert fingerprint_files({"extensions/mine.py": code.format(0.9)}) != before


def test_comments_and_docstrings_of_an_extension_are_ignored(fingerprint_files):
    before = fingerprint_files({"extensions/mine.py": "GAIN = 1"})
    assert fingerprint_files({"extensions/mine.py": '"""Mine."""\nGAIN = 1  # Tuned.'}) == before


def test_decoding_depends_on_its_own_libraries_only():
    libraries = set(compute_fingerprint(DecodeParams.__module__).libraries)
    assert {"av", "dlib-bin", "numpy", "opencv-python-headless"} <= libraries
    assert libraries.isdisjoint({"pandas", "scipy", "torch"})


def test_decoding_does_not_depend_on_alignment_or_progress_bars():
    assert find_dependencies(DecodeParams.__module__).isdisjoint({AlignParams.__module__, track_progress.__module__})


def test_library_that_is_imported_in_a_function_counts(fingerprint_files):
    assert list(fingerprint_files({"extensions/mine.py": "def load():\n    import PIL.Image"}).libraries) == ["pillow"]


def test_missing_kinpipe_module_is_an_error():
    with pytest.raises(ModuleNotFoundError, match="absent"):
        compute_fingerprint(f"{imports.PACKAGE_DIRECTORY.name}.absent")


def test_ignored_function_names_are_those_of_the_library():
    functions = [compute_missing, track_progress, map_parallel]
    assert {function.__name__ for function in functions} == fingerprint_module._PROGRESS_FUNCTIONS
    for function in functions:
        assert fingerprint_module._PROGRESS_LABEL_KEYWORD in inspect.signature(function).parameters
    assert fingerprint_module._MESSAGE_FUNCTIONS - {"problems.append"} <= set(dir(errors))
