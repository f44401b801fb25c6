"""Synthetic inputs for tests of the photo models."""

import pandas as pd
import torch

from kinpipe.datasets.samples import DatasetProvenance, Samples
from kinpipe.models.photo.vgg import VggParams
from kinpipe.protocol.pairs import make_pairs
from kinpipe.protocol.params import PhotoPairsParams

SMALL_VGG_PARAMS = VggParams("random", width=1 / 16, input_px=32, epochs=8, pairs_per_epoch=480, batch_size=16)


def generate_random_images(image_count):
    return torch.randint(256, (image_count, 3, 32, 32), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def make_photo_cohort(family_count):
    """Return the photos and pairs of `family_count` families of two relatives, each with two photos."""
    rows = [
        (f"{family}-{member}-{index}.png", f"{family}-{member}", family)
        for family in range(family_count)
        for member in "ab"
        for index in range(2)
    ]
    table = pd.DataFrame(rows, columns=["photo", "subject", "family"])
    photos = Samples(
        table.assign(source=table.index, hash=table.index.astype(str)), DatasetProvenance(dataset="synthetic")
    )
    links = pd.DataFrame(
        [(f"{family}-a", f"{family}-b", "kin") for family in range(family_count)],
        columns=["subject_a", "subject_b", "relation"],
    )
    return photos, make_pairs(photos, links, PhotoPairsParams())
