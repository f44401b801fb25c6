"""Encoders named by a Hugging Face id, with the hub's client simulated."""

from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
from huggingface_hub.errors import DryRunError, GatedRepoError

from kinpipe.faces.encoders import Encoder
from kinpipe.runtime.errors import KinpipeError
from tests.helpers.faces import get_face_image, get_face_landmarks
from tests.helpers.onnx_models import write_encoder, write_encoder_with_external_data

COMMIT = "0123456789abcdef" * 2 + "01234567"


class FakeHub:
    """Serves the files in `remote`. Like the real client, it stores blobs, and links to them from a snapshot."""

    def __init__(self, directory):
        self.remote = directory / "remote"
        self.snapshot = directory / "snapshots" / COMMIT
        self.blobs = directory / "blobs"
        self.blobs.mkdir()
        self.downloads = []
        self.is_online = True

    def download_snapshot(self, repository, revision, allow_patterns, dry_run=False):
        if not self.is_online:
            if dry_run:
                raise DryRunError
            return self.snapshot
        assert dry_run
        paths = self.remote.rglob(allow_patterns)
        return [SimpleNamespace(filename=path.relative_to(self.remote).as_posix()) for path in paths]

    def download_file(self, repository, filename, revision):
        link = self.snapshot / filename
        if not link.exists():
            blob = self.blobs / str(len(self.downloads))
            blob.write_bytes((self.remote / filename).read_bytes())
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(blob)
            self.downloads.append(filename)
        return str(link)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = FakeHub(tmp_path)
    monkeypatch.setattr("huggingface_hub.snapshot_download", hub.download_snapshot)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", hub.download_file)
    return hub


@pytest.mark.parametrize("name", ["owner/model", "owner/model/onnx/e.onnx"])
def test_model_with_external_data_loads(name, hub):
    local_name = write_encoder_with_external_data(hub.remote / "onnx/e.onnx")
    face = get_face_image(), get_face_landmarks()
    np.testing.assert_array_equal(Encoder.from_name(name)(*face), Encoder.from_name(local_name)(*face))


def test_encoder_name_pins_file_and_commit(hub):
    write_encoder(hub.remote / "onnx/e.onnx")
    assert Encoder.from_name("owner/model").name == f"owner/model/onnx/e.onnx@{COMMIT}"


def test_several_models_are_listed_before_any_download(hub):
    for filename in ("a.onnx", "onnx/b.onnx"):
        write_encoder(hub.remote / filename)
    with pytest.raises(KinpipeError, match=r"has 2 \.onnx files.*\n  - a\.onnx\n  - onnx/b\.onnx"):
        Encoder.from_name("owner/model")
    assert hub.downloads == []


def test_cached_model_loads_offline(hub):
    write_encoder(hub.remote / "e.onnx")
    expected = Encoder.from_name("owner/model")
    hub.is_online = False
    assert Encoder.from_name("owner/model") == expected


@pytest.mark.parametrize("name", ["owner/model", "owner/model/e.onnx"])
def test_gated_model_error_advises_login(name, monkeypatch):
    reject = MagicMock(side_effect=GatedRepoError("401 Client Error.\n\nPlease log in.", response=MagicMock()))
    monkeypatch.setattr("huggingface_hub.snapshot_download", reject)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", reject)
    with pytest.raises(KinpipeError, match=r"gated.*hf auth login"):
        Encoder.from_name(name)
