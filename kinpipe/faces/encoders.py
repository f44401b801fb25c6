"""Pretrained face encoders: dlib's, a user's own, or an ArcFace-style ONNX model. Each maps a face to a unit vector."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from kinpipe.faces.alignment import (
    ARCFACE_CHIP_PX,
    DLIB_CHIP_PX,
    crop_arcface_chip,
    crop_dlib_chip,
    crop_without_margin,
)
from kinpipe.faces.batch_encoding import encode_missing
from kinpipe.faces.images import open_photo
from kinpipe.faces.inference import (
    BuildModule,
    CropChip,
    DeviceLoader,
    Forward,
    LoadedNetwork,
    embed_chips,
    load_torch_module,
)
from kinpipe.faces.onnx_encoder import (
    OnnxNetwork,
    OnnxParams,
    has_cuda_provider,
    has_input_normalization,
    list_external_paths,
    require_onnx_packages,
)
from kinpipe.faces.precomputed_embeddings import is_embedding_table, load_precomputed_embeddings
from kinpipe.runtime.cache import CacheEntry
from kinpipe.runtime.dlib_weights import ENCODER_FILENAME, SHA256_BY_FILENAME, find_model_file
from kinpipe.runtime.errors import KinpipeError, require_file
from kinpipe.runtime.fingerprint import Fingerprint, compute_fingerprint
from kinpipe.runtime.hashing import hash_file, hash_values
from kinpipe.runtime.hub import Weights, find_weights, strip_directories
from kinpipe.runtime.registry import Registry, get_extension_modules
from kinpipe.runtime.study_root import find_study_root

DLIB = "dlib"
_MIN_FACE_COUNT_FOR_VARIANCE = 6  # Fewer faces may all show the same person.
_MIN_EMBEDDING_VARIANCE = 1e-4  # Total variance of unit vectors. A working encoder's is over 100 times larger.


@dataclass(frozen=True)
class FaceNetwork:
    """An entry of `ENCODERS`.

    Attributes:
        load: Maps the path of the weights to a function from uint8 RGB chips, shape (face_count, side, side, 3), to
            embeddings, shape (face_count, dimension).
        weights: The weights file, if any. A relative path is resolved against the study directory.
        side: The side of a chip, in pixels.
        chip: The function that aligns and crops a face.
    """

    load: Callable[[Path | None], Forward]
    weights: str | Path | None = None
    side: int = ARCFACE_CHIP_PX
    chip: CropChip = crop_arcface_chip


def torch_network(build: BuildModule) -> DeviceLoader:
    """Return a `FaceNetwork.load` for the torch module that `build` creates from the path of the weights.

    The module receives RGB in [-1, 1], shape (face_count, 3, side, side).
    """
    return DeviceLoader(partial(load_torch_module, build))


def _load_dlib(_: Path | None, device: str) -> Forward:
    from kinpipe.faces.dlib_resnet import DlibResnet

    return DlibResnet(find_model_file(ENCODER_FILENAME), device).compute_features


ENCODERS: Registry[FaceNetwork] = Registry(
    "ENCODERS", {DLIB: FaceNetwork(DeviceLoader(_load_dlib), side=DLIB_CHIP_PX, chip=crop_dlib_chip)}
)


def find_encoder_weights(name: str) -> Weights | None:
    """Return the weights files of the encoder `name`, or None if it has none that can change.

    dlib's weights are pinned by their SHA-256.
    """
    if is_embedding_table(name):
        return find_weights(name, ".onnx", "faces.encoder", list(ENCODERS))
    if name not in ENCODERS:
        weights = find_weights(name, ".onnx", "faces.encoder", list(ENCODERS), list_external_paths)
    elif (filename := ENCODERS[name].weights) is None:
        return None
    else:
        path = (find_study_root() or Path.cwd()) / Path(filename).expanduser()
        require_file(path)
        weights = Weights(path, external_paths=list_external_paths(path) if path.suffix == ".onnx" else ())
    for external_path in weights.external_paths:
        if not external_path.is_file():
            raise KinpipeError(
                f"{weights.path} refers to the external data file {external_path}, which does not exist."
            )
    return weights


@cache
def _load_network(encoder: "Encoder", device: str) -> LoadedNetwork:
    if encoder.path and encoder.onnx:
        onnx_network = OnnxNetwork(encoder.path, encoder.onnx, device)
        chip: CropChip = crop_arcface_chip
        if onnx_network.width != onnx_network.height:
            chip = partial(crop_arcface_chip, width=onnx_network.width)
        forward: Forward = onnx_network
        side = onnx_network.height
    else:
        network = ENCODERS[encoder.name]
        load = network.load
        forward = load.load_on_device(encoder.path, device) if isinstance(load, DeviceLoader) else load(encoder.path)
        chip, side = network.chip, network.side
    if chip is crop_arcface_chip and not encoder.template_margin:
        chip = crop_without_margin
    return LoadedNetwork(forward, chip, side)


@dataclass(frozen=True)
class Encoder:
    """A reference to a face encoder, cheap to pickle. Its `repr` determines the embeddings, and serves as a cache key.

    Attributes:
        name: The encoder's name, without directories. A Hugging Face id includes its commit.
        sha256: Hash of the weights file, or empty if there is none.
        onnx: The input preprocessing, for an ONNX model only.
        code: Fingerprint of the code that computes embeddings.
        path: The weights file.
        external_sha256: Hashes of an ONNX model's external data files.
        template_margin: False for a model stored by 0.2 or earlier; see `crop_without_margin`.
    """

    name: str
    sha256: str
    onnx: OnnxParams | None
    code: Fingerprint = field(hash=False)
    path: Path | None = field(repr=False)
    external_sha256: tuple[str, ...] = ()
    template_margin: bool = True

    @classmethod
    def from_name(cls, name: str, onnx: OnnxParams | None = None) -> "Encoder":
        """Resolve an encoder.

        Args:
            name: A key of `ENCODERS`, the path of an ONNX file or of a table of embeddings, or a Hugging Face id.
            onnx: The input preprocessing, if `name` is an ONNX model.
        """
        weights = find_encoder_weights(name)
        code = compute_fingerprint(__name__, *get_extension_modules("ENCODERS", name))
        if name == DLIB:
            find_model_file(ENCODER_FILENAME)  # Download it here, so that the workers do not each do so.
            return cls(name, SHA256_BY_FILENAME[ENCODER_FILENAME], None, code, None)
        if weights is None:
            return cls(name, "", None, code, None)
        path = weights.path.absolute()
        external_sha256 = tuple(map(hash_file, weights.external_paths))
        if name in ENCODERS or is_embedding_table(name):
            return cls(strip_directories(name), hash_file(path), None, code, path, external_sha256)
        require_onnx_packages()
        onnx = onnx or OnnxParams()
        if onnx.pixels == "auto":
            onnx = replace(onnx, pixels="raw" if has_input_normalization(path) else "signed")
        return cls(weights.hub_id or strip_directories(name), hash_file(path), onnx, code, path, external_sha256)

    def supports_gpu(self) -> bool:
        """Return whether `load_network` accepts a CUDA device."""
        if self.onnx:
            return has_cuda_provider()
        return self.name in ENCODERS and isinstance(ENCODERS[self.name].load, DeviceLoader)

    def load_network(self, device: str) -> LoadedNetwork:
        """Return the network on `device`. It is loaded once in each process."""
        if is_embedding_table(self.name):
            raise KinpipeError(f"{self.name} holds embeddings of photos, and cannot encode the face in a video.")
        return _load_network(self, device)

    def __call__(self, rgb: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
        """Return the embedding of the face with these 68 `landmarks`, computed on the CPU."""
        forward, crop_chip, side = self.load_network("cpu")
        return embed_chips(forward, crop_chip(rgb, landmarks, side)[None], self.name)[0]

    def load_cached_embeddings(self, paths: list[Path]) -> np.ndarray:
        """Return the validated embeddings in the cache files `paths`, shape (path_count, dimension)."""
        return self.validate_embeddings(np.stack([np.fromfile(path, np.float32) for path in paths]), len(set(paths)))

    def validate_embeddings(self, vectors: np.ndarray, distinct_face_count: int) -> np.ndarray:
        """Return `vectors`. Raise if any is not finite, or if `distinct_face_count` faces all have the same one."""
        advice = " Set faces.onnx.pixels and faces.onnx.channels to what it expects." if self.onnx else ""
        if not np.isfinite(vectors).all():
            raise KinpipeError(f"The encoder {self.name} returns NaN or infinite embeddings.{advice}")
        is_constant = (
            distinct_face_count >= _MIN_FACE_COUNT_FOR_VARIANCE and vectors.var(0).sum() < _MIN_EMBEDDING_VARIANCE
        )
        if is_constant and self.name != DLIB:
            raise KinpipeError(
                f"The encoder {self.name} returns the same vector for all {distinct_face_count} faces.{advice}"
            )
        return vectors


def _load_photo_face(photo: Path, quarter_turns: int, landmarks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.asarray(open_photo(photo, quarter_turns)), landmarks.reshape(-1, 2)


def encode_photos(encoder: Encoder, photos: list[Path], faces: pd.DataFrame) -> np.ndarray:
    """Return the embeddings of `photos`, shape (photo_count, dimension). They are cached by photo content.

    Args:
        encoder: The face encoder.
        photos: The image files.
        faces: The row of `find_faces` for each photo.
    """
    if encoder.path and is_embedding_table(encoder.name):
        return encoder.validate_embeddings(load_precomputed_embeddings(encoder.path, photos), len(set(photos)))
    encoder_key = hash_values(encoder)
    jobs = []
    for photo, face in zip(photos, faces.itertuples(), strict=True):
        quarter_turns = int(face.turns)
        landmarks = np.asarray(face.landmarks)
        face_key = hash_values(encoder_key, face.hash, quarter_turns, landmarks.tobytes())
        entry = CacheEntry.from_key("embeddings", face_key, [face.hash])
        jobs.append((entry, photo.absolute(), quarter_turns, landmarks))
    return encoder.load_cached_embeddings(encode_missing(encoder, _load_photo_face, jobs))
