"""The library's log messages on the console."""

import logging

import pytest

from kinpipe.runtime.console import configure_logging, set_verbosity

logger = logging.getLogger("kinpipe").getChild("sample")


def test_message_is_printed_once_without_a_prefix(capsys):
    configure_logging()
    logger.info("Decoding: %d to compute", 3)
    assert capsys.readouterr().err == "Decoding: 3 to compute\n"


@pytest.mark.parametrize(("level", "expected"), [(logging.INFO, ""), (logging.WARNING, "text\n")])
def test_only_warnings_are_printed_when_not_verbose(level, expected, capsys):
    with set_verbosity(False):
        logger.log(level, "text")
    assert capsys.readouterr().err == expected
