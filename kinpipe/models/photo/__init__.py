"""Kinship models of face photos."""
