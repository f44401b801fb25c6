"""What an upgrade does to params.yaml."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from kinpipe.study.params_file import hash_inline_comments, upgrade_params_text
from tests.helpers.studies import CHECKOUT

TEMPLATE = """\
train:
  lr: 0.001  # learning rate
  seed: 0  # random seed
  schedule:  # of the learning rate
    steps: [1, 2]  # milestones

final:
  names: []  # model names
"""
RELEASED_TEXT = (CHECKOUT / "params.yaml").read_text()
PARAM_LINE_INDICES = [
    index for index, line in enumerate(RELEASED_TEXT.splitlines()) if line.startswith(" ") and ":  #" not in line
]


def parse_yaml(text):
    return YAML(typ="safe").load(text)


def test_upgrade_keeps_the_users_text_and_appends_missing_params():
    text = "# Ethics approval 12.\ntrain:\n    # Tuned.\n    lr: 1e-2  # diverges above\n"
    text += "\n# Unused.\nfinal:\n  names:\n  - a\n"
    added = "    seed: 0  # random seed\n    schedule:  # of the learning rate\n      steps: [1, 2]  # milestones\n"
    assert upgrade_params_text(text, TEMPLATE, []) == text.replace("above\n", f"above\n{added}")


def test_upgrade_replaces_only_an_unedited_comment_of_the_old_release():
    released_comments = hash_inline_comments("lr: 1  # step size\nseed: 0  # of the weights\n")
    text = "train:\n  lr: 1  # step size\n  seed: 0  # of the weights; preregistered\n"
    upgraded = upgrade_params_text(text, TEMPLATE, released_comments)
    assert upgraded.startswith("train:\n  lr: 1  # learning rate\n  seed: 0  # of the weights; preregistered\n")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "train: {}",
        "train: {seed: 0}\n",
        '{"train": {"lr": 0.001}}',
        "train:\n  schedule: {}  # none\n",
        "final:\n  names: &none []\ntrain:\n  seed: &seed 0\n  lr: 0.001\n",
    ],
)
def test_upgrade_completes_any_yaml_style(text):
    assert parse_yaml(upgrade_params_text(text, TEMPLATE, [])) == parse_yaml(TEMPLATE)


def test_upgrade_appends_after_an_alias():
    upgraded = upgrade_params_text("mine: &seed 7\ntrain:\n  seed: *seed\n", TEMPLATE, [])
    assert parse_yaml(upgraded)["train"] == {"seed": 7, "lr": 0.001, "schedule": {"steps": [1, 2]}}


@settings(max_examples=8)  # The pure-Python YAML parser is slow.
@given(st.sets(st.sampled_from(PARAM_LINE_INDICES), max_size=30))
def test_upgrade_restores_any_deleted_params(deleted_indices):
    text = "".join(line for index, line in enumerate(RELEASED_TEXT.splitlines(True)) if index not in deleted_indices)
    upgraded = upgrade_params_text(text, RELEASED_TEXT, [])
    assert parse_yaml(upgraded) == parse_yaml(RELEASED_TEXT)
    assert sorted(upgraded.splitlines()) == sorted(RELEASED_TEXT.splitlines())
