"""A photo that is deleted from a gallery leaves nothing in the artifact cache once the gallery is searched again."""

from dataclasses import replace

import pytest

from kinpipe.datasets.recordings import hash_recording
from kinpipe.inference.gallery import rank_gallery
from kinpipe.inference.model_file import TrainedModel
from kinpipe.runtime.cache import iter_entries, to_content_id
from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.tables import read_arrow
from tests.helpers.inference import RELEASED_PHOTO_MODEL
from tests.helpers.photo_sets import save_face


def list_entry_kinds(digest):
    """Return the kind of each cache entry made from the photo whose hash is `digest`."""

    def contains_photo(entry):
        if entry.path.parent.name == "galleries":
            return digest in read_arrow(entry.path)[0]["hash"].to_pylist()
        return to_content_id(digest) in entry.content_ids

    return sorted(entry.path.parent.name for entry in iter_entries() if contains_photo(entry))


@pytest.fixture
def search(tmp_path):
    """Rank a gallery of two photos once, and return a function that ranks it again."""
    for seed, name in enumerate(["query.png", "gallery/a.png", "gallery/b.png"]):
        save_face(tmp_path / name, family=seed, seed=seed)

    def search_gallery(weight_factor=1):
        model = TrainedModel.load(RELEASED_PHOTO_MODEL)
        model = replace(model, weights={name: weight_factor * array for name, array in model.weights.items()})
        return rank_gallery(model, tmp_path / "query.png", tmp_path / "gallery", top_count=5)

    search_gallery()
    return search_gallery


@pytest.mark.parametrize("weight_factor", [1, 2], ids=["same model", "another model"])
def test_deleted_photo_leaves_the_cache(weight_factor, search, tmp_path):
    digest = hash_recording(tmp_path / "gallery/a.png")
    assert list_entry_kinds(digest) == ["embeddings", "faces", "galleries"]
    (tmp_path / "gallery/a.png").unlink()
    assert [row["file"] for row in search(weight_factor)["ranking"]] == ["b.png"]
    assert list_entry_kinds(digest) == []


def test_last_photo_leaves_the_cache(search, tmp_path):
    digest = hash_recording(tmp_path / "gallery/a.png")
    for path in (tmp_path / "gallery").iterdir():
        path.unlink()
    with pytest.raises(KinpipeError, match="photos in it"):
        search()
    assert list_entry_kinds(digest) == []


def test_renamed_photo_is_not_encoded_again(search, tmp_path, monkeypatch):
    (tmp_path / "gallery/a.png").rename(tmp_path / "gallery/c.png")
    monkeypatch.setattr("kinpipe.faces.detection.find_face", None)
    assert {row["file"] for row in search()["ranking"]} == {"b.png", "c.png"}
