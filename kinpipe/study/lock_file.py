"""Creates and upgrades a study's dvc.lock."""

from pathlib import Path

from ruamel.yaml import YAML

from kinpipe.runtime.files import write_atomically

_PLACEHOLDER_MD5 = "0" * 32


def write_initial_lock(study_directory: Path) -> None:
    """Write a dvc.lock into `study_directory` that gives each output a placeholder hash.

    `dvc exp run` starts with a checkout, which warns of every output that dvc.lock has no hash for, but silently
    skips one whose hash is not in the cache.
    """
    yaml = YAML()
    stages = {}
    for name, stage in yaml.load(study_directory / "dvc.yaml")["stages"].items():
        paths = [output if isinstance(output, str) else next(iter(output)) for output in stage.get("outs", [])]
        if outputs := [{"path": path, "hash": "md5", "md5": _PLACEHOLDER_MD5} for path in paths]:
            stages[name] = {"cmd": stage["cmd"], "outs": outputs}
    yaml.dump({"schema": "2.0", "stages": stages}, study_directory / "dvc.lock")


def prune_lock(study_directory: Path) -> None:
    """Remove the stages that dvc.yaml no longer defines from the dvc.lock of `study_directory`.

    DVC keeps them forever, and `kinpipe compare` would report them as outdated.
    """
    path = study_directory / "dvc.lock"
    yaml = YAML()
    lock = yaml.load(path) if path.is_file() else None
    defined_stages = yaml.load(study_directory / "dvc.yaml")["stages"]
    obsolete_names = [name for name in (lock or {}).get("stages", {}) if name.partition("@")[0] not in defined_stages]
    if lock and obsolete_names:
        for name in obsolete_names:
            del lock["stages"][name]
        with write_atomically(path) as temporary_path:
            yaml.dump(lock, temporary_path)
