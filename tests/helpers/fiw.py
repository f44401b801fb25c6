"""Data sets in the layout of Families in the Wild (FIW)."""

import numpy as np

from kinpipe.datasets.photos import list_photos
from kinpipe.datasets.samples import Samples
from kinpipe.protocol.pairs import make_pairs
from kinpipe.protocol.params import PhotoPairsParams

# A mother, her husband, their son and daughter, and her father.
MID_CSV = """MID,1,2,3,4,5,Name,Gender
1,0,5,4,4,1,a,Female
2,5,0,4,4,0,b,Male
3,1,1,0,2,3,c,m
4,1,1,2,0,3,d,f
5,4,0,6,6,0,e,male
"""


def write_families(directory, numbers, sheet=MID_CSV, photo_count=2):
    """Write the families `numbers` in the FIW layout. The photos are text files, so face detection would fail."""
    for number in numbers:
        for member, photo in np.ndindex(5, photo_count):
            path = directory / f"F{number:04d}/MID{member + 1}/P{photo:05d}_face{member}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(str(path))
        if sheet:
            (directory / f"F{number:04d}/mid.csv").write_text(sheet)


def make_photo_pairs(root):
    photo_set, provenance = list_photos(root)
    return make_pairs(Samples(photo_set.photos, provenance), photo_set.labelled_pairs, PhotoPairsParams())
