"""The checkout's params.yaml."""

from ruamel.yaml import YAML

from tests.helpers.studies import CHECKOUT

DEFAULT_PARAMS = YAML(typ="safe").load(CHECKOUT / "params.yaml")
