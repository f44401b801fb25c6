"""Argument parsing and printing for the `kinpipe` command."""
