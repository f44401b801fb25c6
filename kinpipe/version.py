"""The version of this package. The stages of every study import it by this name, to check compatibility."""

VERSION = "0.3.0"
