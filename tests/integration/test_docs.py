"""The docs' examples run, and params.yaml matches the defaults of the code."""

import re
from dataclasses import asdict

import pytest
from dvc.utils.hydra import apply_overrides
from ruamel.yaml import YAML

from kinpipe.datasets.exclusions import ExclusionReason
from kinpipe.datasets.synthetic.cohort import DemoParams
from kinpipe.evaluation.subgroups import GroupsParams
from kinpipe.evaluation.summary import EvaluateParams
from kinpipe.faces.onnx_encoder import OnnxParams
from kinpipe.models.attention_cnn import AttentionCnnParams
from kinpipe.models.catalogue import Architecture
from kinpipe.models.photo.metric_learning import MetricParams
from kinpipe.models.photo.vgg import VggParams
from kinpipe.models.train_params import TrainParams
from kinpipe.protocol.params import PairsParams, PhotoPairsParams
from kinpipe.rppg.quality import SelectParams
from kinpipe.rppg.windowing import RppgParams
from kinpipe.runtime.params import look_up_param, parse_params
from kinpipe.video.align import AlignParams
from kinpipe.video.decode import DecodeParams
from kinpipe.video.roi_traces import RoiParams
from tests.helpers.docs import read_code_blocks
from tests.helpers.params import DEFAULT_PARAMS
from tests.helpers.studies import CHECKOUT

PAGES = [CHECKOUT / "README.md", *(CHECKOUT / "docs").glob("*.md")]
SECTIONS = {
    "demo": DemoParams,
    "decode": DecodeParams,
    "align": AlignParams,
    "roi": RoiParams,
    "select": SelectParams,
    "rppg": RppgParams,
    "pairs": PairsParams,
    "train": TrainParams,
    "evaluate": EvaluateParams,
    "groups": GroupsParams,
    "faces.onnx": OnnxParams,
    "faces.pairs": PhotoPairsParams,
    "faces.metric": MetricParams,
    "faces.vgg": VggParams,
}


@pytest.mark.xdist_group("study")
def test_python_examples_run(full_study, monkeypatch):
    monkeypatch.chdir(full_study.directory)
    exec("\n".join(read_code_blocks("python.md", "python")), namespace := {})
    assert namespace["found"]["mean"] == full_study.read_json("metrics/auc.json")["mean"]


@pytest.mark.xdist_group("study")
def test_notebook_examples_run(full_study, monkeypatch):
    monkeypatch.chdir(full_study.directory)
    exec("\n".join(read_code_blocks("notebooks.md", "python")), {})


def test_params_yaml_holds_the_defaults_of_the_default_model():
    assert list(DEFAULT_PARAMS["model"]) == ["name", *asdict(AttentionCnnParams())]
    assert Architecture.from_params(DEFAULT_PARAMS["model"]) == Architecture(params=AttentionCnnParams())


@pytest.mark.parametrize("name", SECTIONS)
def test_params_yaml_holds_every_default_of_the_code(name):
    assert list(look_up_param(DEFAULT_PARAMS, name)) == list(asdict(SECTIONS[name]()))
    assert parse_params(SECTIONS[name], look_up_param(DEFAULT_PARAMS, name), name) == SECTIONS[name]()


def test_every_param_is_described():
    without_described = re.sub(r"(?m)^\w+:  # `(\w+)` .*\n +\1: \[\]$", "", (CHECKOUT / "params.yaml").read_text())
    assert re.findall(r"(?m)^ +\w+: [^#\n]+$", without_described) == []


@pytest.mark.parametrize("name", ["groups.by", "final.names", "paper.names", "fusion.encoders", "faces.roots"])
def test_dvc_can_fill_and_empty_a_list_param(name, tmp_path):
    """DVC writes invalid YAML when it empties a list that ends its section and has an inline comment."""
    path = tmp_path / "params.yaml"
    path.write_text((CHECKOUT / "params.yaml").read_text())
    apply_overrides(str(path), [f"{name}=[a]"])
    apply_overrides(str(path), [f"{name}=[]"])
    assert YAML(typ="safe").load(path) == DEFAULT_PARAMS


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_params_in_the_docs_exist(page):
    text = re.sub(r"```python.*?```", "", page.read_text(), flags=re.DOTALL)
    assert [link for link in re.findall(r"\]\((?!http)([^)#]+)", text) if not (page.parent / link).exists()] == []
    for name in re.findall(rf"[` ']((?:{'|'.join(DEFAULT_PARAMS)})\.[a-z_.]+)[`=]", text):
        if not name.endswith((".json", ".py", ".parquet", ".safetensors")):
            section, _, key = name.rpartition(".")
            assert key in look_up_param(DEFAULT_PARAMS, section)


def test_every_exclusion_reason_of_videos_is_documented():
    label_reasons = {"missing file", "missing folder", "empty folder"}
    photo_and_sensor_reasons = {"unreadable", "several faces", "no sensor"}
    video_reasons = set(ExclusionReason) - label_reasons - photo_and_sensor_reasons
    manual = "".join(page.read_text() for page in PAGES)
    assert [reason for reason in video_reasons if f"`{reason}`" not in manual] == []
