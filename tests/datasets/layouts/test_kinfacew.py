"""The layout of KinFaceW."""

import numpy as np
import pytest
from scipy.io import savemat

from kinpipe.datasets.photos import read_photos
from kinpipe.runtime.errors import KinpipeError

CORRUPTIONS = {
    "truncated": lambda data: data[:300],
    "unknown type code, which crashes SciPy": lambda data: data[:232] + b"\x63" + data[233:],
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_pair_list_is_reported_without_a_traceback(corruption, tmp_path, capfd):
    path = tmp_path / "meta_data/fd_pairs.mat"
    path.parent.mkdir()
    savemat(path, {"pairs": np.array([[1, 1, "fd_000_1.jpg", "fd_000_2.jpg"]] * 30, dtype=object)})
    path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))
    with pytest.raises(KinpipeError, match=r"fd_pairs\.mat does not hold"):
        read_photos(tmp_path)
    assert capfd.readouterr().err == ""
