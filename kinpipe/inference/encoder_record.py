"""Identifies a photo model's encoder, and locates it again. Model files are shared, so they contain no local path."""

from dataclasses import asdict, replace
from pathlib import Path

from kinpipe.faces.encoders import ENCODERS, Encoder, find_encoder_weights
from kinpipe.faces.onnx_encoder import OnnxParams
from kinpipe.runtime.cache import get_user_cache_directory
from kinpipe.runtime.dlib_weights import list_user_model_directories
from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.files import write_bytes
from kinpipe.runtime.migrations import migrate_encoder_record
from kinpipe.runtime.tables import Metadata


def _get_pointer_path(sha256: str) -> Path:
    """Return the file in the user's cache that holds the local path of the encoder with this `sha256`."""
    return get_user_cache_directory() / "encoders" / sha256


def create_encoder_record(encoder: Encoder) -> Metadata:
    """Return the metadata that identifies `encoder`, and store the path of its file in the user's cache."""
    if encoder.name not in ENCODERS:
        write_bytes(_get_pointer_path(encoder.sha256), str(encoder.path).encode())
    return {
        "encoder": encoder.name,
        "encoder_sha256": encoder.sha256,
        "onnx": encoder.onnx and asdict(encoder.onnx),
        "encoder_external_sha256": list(encoder.external_sha256),
        "template_margin": encoder.template_margin,
    }


def _locate_encoder(name: str, sha256: str) -> str:
    """Return the path of the encoder file `name`, or `name` itself if it is a hub id with no local file."""
    filename = Path(name.partition("@")[0]).name
    candidates = [*(directory / filename for directory in list_user_model_directories()), Path(name).expanduser()]
    if (pointer_path := _get_pointer_path(sha256)).exists():
        candidates.insert(0, Path(pointer_path.read_bytes().decode()))
    path = next(filter(Path.is_file, candidates), None)
    if not path and "/" not in name:
        raise KinpipeError(f"This model needs its encoder, {name}. Set KINPIPE_MODELS to the directory that holds it.")
    return str(path or name)


def load_recorded_encoder(record: Metadata) -> Encoder:
    """Return the encoder that `record` identifies, after verifying the hashes of its weights."""
    is_registered = record["encoder"] in ENCODERS
    location = record["encoder"] if is_registered else _locate_encoder(record["encoder"], record["encoder_sha256"])

    def find_onnx_file() -> Path | None:
        weights = None if is_registered else find_encoder_weights(location)
        return weights.path if weights else None

    record = migrate_encoder_record(record, find_onnx_file)
    encoder = (
        Encoder.from_name(location)
        if is_registered
        else Encoder.from_name(location, OnnxParams(**record["onnx"] or {}))
    )
    has_same_external_data = record["encoder_external_sha256"] in (None, list(encoder.external_sha256))
    if encoder.sha256 != record["encoder_sha256"] or not has_same_external_data:
        raise KinpipeError(
            f"{encoder.path} is not the encoder that this model was trained on: its SHA-256 differs. "
            "Restore it, or train again."
        )
    return replace(encoder, template_margin=record["template_margin"])
