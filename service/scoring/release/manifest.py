"""`manifest.json`: all that a release says about itself."""

import hashlib
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from choicerank.service.scoring.engine.prices import PriceLimits
from choicerank.service.scoring.engine.runtime import Runtime
from choicerank.service.scoring.release.schema import Schema
from choicerank.service.scoring.release.spec import Spec

FORMAT = 2
MANIFEST_FILE = "manifest.json"
FEATURES_FILE = "features.npz"

Form = Literal["network", "trees", "hubs", "evolution", "pairs"]
Solver = Literal["matrix_exponential", "linear_solve"]
Method = Literal["dense", "chebyshev"]


class ModelEntry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    form: Form = "network"  # how its stages are put together
    stages: dict[Runtime, dict[str, str]] = {}  # the file of each stage, for each runtime
    solver: Solver | None = None
    method: Method | None = None
    members: dict[str, float] = {}  # of a blend, with their weights
    has_attention: bool = False
    max_alternatives: int | None = None
    position_pull: tuple[float, ...] = ()  # the score that display rank 1, 2, ... adds
    metrics: dict[str, float] = {}  # on the test sets
    beats_uniform: bool = True  # clearly, on held-out sets
    settings: dict[str, Any] = {}


class Manifest(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    task: str
    created: str
    schema: Schema
    features: str = FEATURES_FILE  # the transform that all models share: tables, or a graph
    price_limits: PriceLimits | None = None
    profile: dict[str, tuple[float, ...]] = {}  # each feature's share of training values by bin
    default_model: str
    models: dict[str, ModelEntry]
    baselines: dict[str, dict[str, float]] = {}
    spec: Spec | None = None  # as trained, less its paths: tells `predict` how to read a file
    sources: tuple[str, ...] = ()  # of its derived features, in the order that they run
    source: str = ""  # the credit for the data
    settings: dict[str, Any] = {}
    data_fingerprint: str = ""
    checksums: dict[str, str] = {}  # SHA-256 of every other file


def seal(draft: Path, manifest: Manifest) -> None:
    """Write the manifest, with the checksum of every file that is in the draft now."""
    checksums = {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest()
        for path in sorted(draft.iterdir())
        if path.name != MANIFEST_FILE
    }
    sealed = msgspec.structs.replace(manifest, checksums=checksums)
    (draft / MANIFEST_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(sealed), indent=1))
