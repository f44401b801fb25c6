"""Reads the examples in the manual."""

import re

from tests.helpers.studies import CHECKOUT


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (CHECKOUT / "docs" / page).read_text(), re.DOTALL)


def read_extension_example(registry_name):
    """Return the source of the manual's extension that adds to `registry_name`."""
    return next(code for code in read_code_blocks("extending.md", "python") if f"{registry_name}[" in code)
