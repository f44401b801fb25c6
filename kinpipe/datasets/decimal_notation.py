"""Normalises the notation of a number. It is apart from `decimals`, so that decoding does not depend on pandas."""

TO_ASCII_NOTATION = str.maketrans({",": ".", "\N{MINUS SIGN}": "-"})


def normalize_decimal(text: str) -> str:
    """Return `text` with a decimal point for a decimal comma, and a hyphen for a typographic minus sign."""
    return text.translate(TO_ASCII_NOTATION)
