"""Kinship verification from face videos and photos. `kinpipe.api` is the Python interface."""


def main() -> None:
    """Run the `kinpipe` command."""
    from kinpipe.cli.main import main

    main()
