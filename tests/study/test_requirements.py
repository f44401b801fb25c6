"""The pin of kinpipe in a study's requirements.txt."""

import json

import pytest

from kinpipe.study import requirements
from kinpipe.version import VERSION

GIT_ORIGIN = {
    "url": "https://example.org/k.git",
    "vcs_info": {"vcs": "git", "commit_id": "abc", "requested_revision": "main"},
}


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        (GIT_ORIGIN, " @ git+https://example.org/k.git@abc"),
        (GIT_ORIGIN | {"subdirectory": "k"}, " @ git+https://example.org/k.git@abc#subdirectory=k"),
        ({"url": "file:///k.whl", "archive_info": {"hashes": {"sha256": "def"}}}, " @ file:///k.whl#sha256=def"),
        ({"url": "file:///k", "dir_info": {}}, f"=={VERSION}"),
        ({}, f"=={VERSION}"),
    ],
)
def test_specifier_follows_the_origin_that_pip_recorded(origin, expected):
    assert requirements.format_specifier(json.dumps(origin)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("seaborn\nkinpipe[onnx] @ git+file:///old@abc\n", ["seaborn", "kinpipe[onnx]==9"]),
        ("kinpipe-plugin==1\r\n", ["kinpipe==9", "kinpipe-plugin==1"]),
    ],
)
def test_pin_keeps_extras_and_other_requirements(text, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(requirements, "_find_specifier", lambda: "==9")
    (tmp_path / "requirements.txt").write_bytes(text.encode())
    requirements.write_pin(tmp_path)
    lines = (tmp_path / "requirements.txt").read_text().splitlines()
    assert [line for line in lines if not line.startswith("#")] == expected
