"""Reads everything that a study stores, so that a test can search it for a participant."""

import hashlib

import pandas as pd


def read_stored_files(study):
    """Return the bytes of each stored file, except the source videos and DVC's copies of them."""
    source_md5s = {hashlib.md5(path.read_bytes()).hexdigest() for path in (study.directory / "data/demo").rglob("*.*")}
    contents = {}
    for directory in (study.cache_directory, study.directory / "data", study.directory / ".dvc/cache/files"):
        contents |= {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
    return {path: data for path, data in contents.items() if hashlib.md5(data).hexdigest() not in source_md5s}


def decode_stored_file(path, data):
    """Return searchable text: the non-numeric columns of a Parquet file, or else the `repr` of `data`."""
    return pd.read_parquet(path).select_dtypes(exclude="number").to_csv() if data[:4] == b"PAR1" else repr(data)
