"""Download and verification of dlib's model files."""

import bz2
import hashlib
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pytest

from kinpipe.runtime import dlib_weights
from kinpipe.runtime.errors import KinpipeError


@pytest.fixture(autouse=True)
def model_server(tmp_path, monkeypatch):
    for name in ("valid", "corrupt"):
        (tmp_path / f"{name}.dat.bz2").write_bytes(bz2.compress(name.encode()))
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(dlib_weights, "_DOWNLOAD_URL", f"http://127.0.0.1:{server.server_port}")
    for name in ("valid.dat", "corrupt.dat"):
        monkeypatch.setitem(dlib_weights.SHA256_BY_FILENAME, name, hashlib.sha256(b"valid").hexdigest())
    yield
    server.shutdown()


def test_model_is_downloaded_and_decompressed():
    assert dlib_weights.find_model_file("valid.dat").read_text() == "valid"


def test_model_with_a_wrong_checksum_is_rejected():
    with pytest.raises(KinpipeError, match="SHA-256"):
        dlib_weights.find_model_file("corrupt.dat")


def test_failed_download_names_the_environment_variable():
    with pytest.raises(KinpipeError, match="set KINPIPE_MODELS"):
        dlib_weights.find_model_file("absent.dat")
