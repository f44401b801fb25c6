"""Crops and resizes face photos to the Siamese VGG's input."""

from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from kinpipe.faces.images import open_photo

_CENTER_CROP_RATIO = 255 / 224  # Harisha et al. enlarge each face by this ratio, then take a center crop.
_CROP_TO_BOX_RATIO = 1.2  # The approximate width of a pre-cropped photo, relative to its detection box.


def _load_face_image(path: Path, quarter_turns: float, box: list[float], side: int) -> np.ndarray:
    image = open_photo(path, int(quarter_turns))
    x, y, size = box
    if size > 0.5 * image.width:  # The photo is pre-cropped.
        x, y, size = image.width / 2, image.height / 2, min(image.size) / _CROP_TO_BOX_RATIO
    half_side = size * _CROP_TO_BOX_RATIO / _CENTER_CROP_RATIO / 2
    return np.asarray(
        image.crop((round(x - half_side), round(y - half_side), round(x + half_side), round(y + half_side))).resize(
            (side, side)
        )
    )


def load_face_images(root: Path, photos: pd.DataFrame, side: int) -> Tensor:
    """Return the faces in `photos` as uint8 RGB, shape (photo_count, 3, side, side)."""
    paths = [root / file for file in photos["file"]]
    images = np.empty((len(paths), side, side, 3), np.uint8)
    with ThreadPoolExecutor() as threads:
        loaded = threads.map(_load_face_image, paths, photos["turns"], photos["box"], repeat(side))
        for index, image in enumerate(loaded):
            images[index] = image
    return torch.from_numpy(images).permute(0, 3, 1, 2)
