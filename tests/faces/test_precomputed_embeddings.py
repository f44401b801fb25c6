"""A file of precomputed embeddings in place of an encoder."""

import numpy as np
import pandas as pd
import pytest

from kinpipe.faces.encoders import Encoder, encode_photos
from kinpipe.runtime.errors import KinpipeError


@pytest.fixture(params=["csv", "parquet", "npz"])
def embeddings_path(request, tmp_path):
    names, vectors = ["a/1.jpg", "b\\1.JPG", "unused.jpg"], np.array([[3.0, 4], [0, 2], [1, 1]])
    pd.DataFrame(vectors).assign(photo=names).to_csv(tmp_path / "e.csv")
    pd.DataFrame({"photo": names, "embedding": list(vectors)}).to_parquet(tmp_path / "e.parquet")
    np.savez(tmp_path / "e.npz", photo=names, embedding=vectors)
    return tmp_path / f"e.{request.param}"


def test_encoder_is_named_after_the_file(embeddings_path):
    assert Encoder.from_name(str(embeddings_path)).name == embeddings_path.name


def test_rows_are_matched_by_path_and_normalized(embeddings_path, tmp_path):
    paths = [tmp_path / "set/b/1.jpg", tmp_path / "set/a/1.jpg"]
    actual = encode_photos(Encoder.from_name(str(embeddings_path)), paths, pd.DataFrame())
    assert actual == pytest.approx(np.array([[0, 1], [0.6, 0.8]]))


def test_photo_without_a_row_is_rejected(embeddings_path, tmp_path):
    with pytest.raises(KinpipeError, match=r"needs one row for .*c.1\.jpg, and has 0"):
        encode_photos(Encoder.from_name(str(embeddings_path)), [tmp_path / "c/1.jpg"], pd.DataFrame())
