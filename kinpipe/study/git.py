"""Runs git."""

import subprocess
from pathlib import Path


def run_git(directory: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    """Run git with `arguments` in `directory`, and capture its output. A non-zero exit code raises no error."""
    return subprocess.run(["git", *arguments], cwd=directory, capture_output=True, text=True, check=False)
