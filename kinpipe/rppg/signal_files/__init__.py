"""Readers of signal files, which replace videos."""
