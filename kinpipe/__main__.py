"""Entry point of `python -m kinpipe`."""

from kinpipe import main

if __name__ == "__main__":
    main()
