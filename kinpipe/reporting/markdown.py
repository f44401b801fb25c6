"""Escapes user-supplied text for Markdown."""

import re

# An underscore inside a word does not start emphasis.
_SYNTAX_PATTERN = re.compile(r"[\\`*\[\]<>|~&$#!]|(?<![^\W_])_|_(?![^\W_])")


def escape_markdown(text: str) -> str:
    """Return `text` escaped and on one line. A zero-width joiner after each @ prevents a GitHub mention."""
    return _SYNTAX_PATTERN.sub(r"\\\g<0>", " ".join(text.split())).replace("@", "@&zwj;")
