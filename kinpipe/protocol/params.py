"""The parameters of the protocol and of negative sampling, for videos and for photos."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

Scope = Literal["relation", "all"]


@dataclass(frozen=True)
class PairsParams:
    """The `pairs` section of params.yaml. Kin pairs are few, so each gets many negative pairs."""

    protocol: Literal["loso", "kfold", "loso_leaky"] = "loso"
    folds: int = field(default=5, metadata={"ge": 2})
    test_families: int = field(default=3, metadata={"ge": 1, "le": 20})
    train_families: int = field(default=6, metadata={"ge": 1, "le": 100})
    validation_share: float = field(default=0.25, metadata={"gt": 0, "lt": 1})
    match: Literal["none", "age", "visit"] = "none"
    seed: int = field(default=0, metadata={"ge": 0})

    balanced: ClassVar[bool] = False


@dataclass(frozen=True)
class PhotoPairsParams:
    """The `faces.pairs` section of params.yaml. Accuracy is reported, so each kin pair gets one negative pair."""

    protocol: Literal["kfold", "pairs_leaky"] = "kfold"
    folds: int = field(default=5, metadata={"ge": 2})
    per_link: int = field(default=20, metadata={"ge": 1})
    per_family: int = field(default=100, metadata={"ge": 1})
    validation_share: float = field(default=0.15, metadata={"gt": 0, "lt": 1})
    seed: int = field(default=0, metadata={"ge": 0})

    balanced: ClassVar[bool] = True
    test_families: ClassVar[int] = 1
    train_families: ClassVar[int] = 1
    match: ClassVar[str] = "none"


AnyPairsParams = PairsParams | PhotoPairsParams
