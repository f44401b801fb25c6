"""Record each stage's inputs that DVC cannot see: code, library versions, pretrained weights and photo data sets.

DVC runs this stage every time, and reruns another stage only if its fingerprint has changed. Large files are hashed,
and heavy libraries imported, only when the stat cache misses.
"""

from dataclasses import asdict
from functools import cache, partial
from pathlib import Path

from kinpipe.inference.preprocessing_record import PREPROCESSING_MODULES
from kinpipe.runtime.dlib_weights import ENCODER_FILENAME, find_model_file
from kinpipe.runtime.files import write_json
from kinpipe.runtime.fingerprint import compute_fingerprint, preload_library_summaries
from kinpipe.runtime.hashing import hash_file, hash_values
from kinpipe.runtime.hub import Weights
from kinpipe.runtime.registry import find_extension_modules, get_extension_modules
from kinpipe.runtime.stat_cache import StatCache, hash_directory
from stages._common import FINGERPRINT_DIRECTORY, StageFingerprint, get_param, load_fingerprint, run_stage

_PHOTO_HASHES_PATH = Path("data/faces/dataset_hashes.json")
_STAT_CACHE_PATH = Path(".dvc/tmp/kinpipe-stat-cache.json")
_REPORTING_STAGES = ("report", "faces_evaluate")  # Their reports list the libraries of all stages.
_VGG_WEIGHTS_PARAM = "faces.vgg.weights"


def _list_indirect_modules() -> dict[str, list[str]]:
    """Return, by stage, the extensions that it loads by name and the preprocessing that a final model records."""
    method = get_extension_modules("METHODS", get_param("rppg.method"))
    network = get_extension_modules("MODELS", get_param("model.name"))
    encoder = get_extension_modules("ENCODERS", get_param("faces.encoder"))
    return {
        "ingest": list(find_extension_modules("VIDEO_LAYOUTS").values()),
        "rppg": method,
        "train": network,
        "paper": [*find_extension_modules("METHODS").values(), *network],
        "fusion": [
            module for name in get_param("fusion.encoders") for module in get_extension_modules("ENCODERS", name)
        ],
        "final_videos": [*method, *network, *PREPROCESSING_MODULES["videos"]],
        "faces_find": list(find_extension_modules("PHOTO_LAYOUTS").values()),
        "faces_train": encoder,
        "final_photos": [*encoder, *PREPROCESSING_MODULES["photos"]],
    }


def _list_weights_in_use() -> dict[str, list[tuple[str, str]]]:
    """Return, by stage, the name and the value of each param that selects its pretrained weights."""
    photo_param = _VGG_WEIGHTS_PARAM if get_param("faces.model") == "siamese_vgg" else "faces.encoder"
    photo_weights = [(photo_param, str(get_param(photo_param)))] if get_param("faces.roots") else []
    fusion_weights = [("fusion.encoders", str(name)) for name in get_param("fusion.encoders")]
    return {"faces_train": photo_weights, "final_photos": photo_weights, "fusion": fusion_weights}


@cache
def _find_weights(param: str, name: str) -> Weights | None:
    if param == _VGG_WEIGHTS_PARAM:
        from kinpipe.models.photo.vgg import find_initial_weights

        return find_initial_weights(name)
    from kinpipe.faces.encoders import DLIB, find_encoder_weights

    # dlib's file is resolved here too, so that a failed download stops the run before any face is detected.
    return Weights(find_model_file(ENCODER_FILENAME)) if name == DLIB else find_encoder_weights(name)


def _list_weight_paths(param: str, name: str) -> list[Path]:
    weights = _find_weights(param, name)
    return [weights.path, *weights.external_paths] if weights else []


def _identify_weights(param: str, name: str) -> str | list[str]:
    weights = _find_weights(param, name)
    return weights.hub_id if weights and weights.hub_id else list(map(hash_file, _list_weight_paths(param, name)))


def _add_weights(stage: str, record: StageFingerprint, param: str, name: str, stat_cache: StatCache) -> None:
    """Add the weights `name` to `record`. A hub id keeps the commit of the stage's previous fingerprint."""
    is_file = Path(name).expanduser().is_file()
    identity = None if is_file else load_fingerprint(stage).hub_ids.get(name)
    if identity is None:
        key = hash_values(param, name, is_file, record.code)  # An extension's code names its weights file.
        identity = stat_cache.get_or_compute(
            key, partial(_list_weight_paths, param, name), partial(_identify_weights, param, name)
        )
    if isinstance(identity, str):
        record.hub_ids[name] = identity
    else:
        record.weights += identity


def _hash_photo_dataset(root: Path, stat_cache: StatCache) -> str:
    return stat_cache.get_or_compute(hash_values(str(root)), lambda: [root], partial(hash_directory, root))


def main() -> None:
    """Write data/fingerprints/<stage>.json for every stage, and the content hash of each photo data set."""
    stat_cache = StatCache(_STAT_CACHE_PATH)
    preload_library_summaries(stat_cache)
    indirect_modules = _list_indirect_modules()
    records = {}
    for stage in sorted({path.stem for path in Path("stages").glob("[!._]*.py")} - {"fingerprint"}):
        records[stage] = StageFingerprint(
            **asdict(compute_fingerprint(f"stages.{stage}", *indirect_modules.get(stage, [])))
        )
    for stage, selections in _list_weights_in_use().items():
        for param, name in selections:
            _add_weights(stage, records[stage], param, name, stat_cache)
    libraries = dict(sorted(item for record in records.values() for item in record.libraries.items()))
    for stage in _REPORTING_STAGES:
        records[stage].libraries = libraries
    photo_hashes = [_hash_photo_dataset(Path(root), stat_cache) for root in get_param("faces.roots")]

    for path in FINGERPRINT_DIRECTORY.glob("*"):
        if path.stem not in records:
            path.unlink()
    for stage, record in records.items():
        write_json(asdict(record), FINGERPRINT_DIRECTORY / f"{stage}.json")
    write_json(photo_hashes, _PHOTO_HASHES_PATH)
    stat_cache.save()


if __name__ == "__main__":
    run_stage(main)
