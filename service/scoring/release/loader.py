"""Opening a release: its manifest, its checked files and its models."""

import hashlib
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

from choicerank.service.scoring.engine.demand import DEMAND_FILE, Demand
from choicerank.service.scoring.engine.features import Transform
from choicerank.service.scoring.engine.forms import FORMS, Blend
from choicerank.service.scoring.engine.model import Model
from choicerank.service.scoring.engine.runtime import (
    Array,
    Runtime,
    Stage,
    has_torchscript,
    load_stage,
)
from choicerank.service.scoring.engine.trees import load_trees
from choicerank.service.scoring.errors import NotFoundError, ReleaseError
from choicerank.service.scoring.release import format1
from choicerank.service.scoring.release.manifest import FORMAT, MANIFEST_FILE, Manifest
from choicerank.service.scoring.release.spec import Spec


class _Header(msgspec.Struct):
    format: int


def read_manifest(folder: Path) -> Manifest:
    try:
        text = (folder / MANIFEST_FILE).read_bytes()
        found = msgspec.json.decode(text, type=_Header).format
        if found > FORMAT:
            raise ReleaseError(
                f"the release {folder} has format {found}, and this choicerank reads up to "
                f"{FORMAT}: upgrade choicerank"
            )
        manifest = msgspec.json.decode(text)
        return msgspec.convert(format1.upgraded(manifest) if found == 1 else manifest, Manifest)
    except (OSError, msgspec.DecodeError, KeyError, TypeError) as error:
        raise ReleaseError(f"the release {folder} has no readable manifest: {error}") from error


class Release:
    """Models load on first use. `runtime` is H-Net's: by default TorchScript, given torch."""

    def __init__(self, folder: Path, *, runtime: Runtime | None = None) -> None:
        self.folder = folder
        self.manifest = read_manifest(folder)
        self.task = self.manifest.task
        self.schema = self.manifest.schema
        self.version = int(folder.name) if folder.name.isdecimal() else 0  # a draft has none
        self._has_torchscript = has_torchscript()
        self._runtime = runtime or ("torchscript" if self._has_torchscript else "onnx")
        self._stages: dict[str, Stage] = {}
        self._models: dict[str, Model] = {}

    @property
    def spec(self) -> Spec:
        if self.manifest.spec is None:
            raise ReleaseError(f"the release {self.folder} does not say how to read a table")
        return self.manifest.spec

    @property
    def features(self) -> Stage:
        return self._stage(self.manifest.features, "onnx")

    @cached_property
    def demand(self) -> Demand | None:
        return (
            Demand.load(self.read(DEMAND_FILE)) if DEMAND_FILE in self.manifest.checksums else None
        )

    def read(self, name: str) -> bytes:
        """A file of the release, exactly as it was published."""
        try:
            content = (self.folder / Path(name).name).read_bytes()
        except OSError as error:
            raise ReleaseError(f"the release {self.folder} is damaged: {error}") from error
        if hashlib.sha256(content).hexdigest() != self.manifest.checksums.get(name):
            raise ReleaseError(f"the release {self.folder} is damaged: {name} fails its checksum")
        return content

    def mapped(self, name: str) -> Array:
        """An array that stays on disk, so that all processes share one copy in memory."""
        self.read(name)
        return np.asarray(np.load(self.folder / Path(name).name, "r", allow_pickle=False))

    def model_names(self) -> list[str]:
        """The models that can run here. The published H-Net alone cannot without torch."""
        return [
            name
            for name, entry in self.manifest.models.items()
            if self._has_torchscript or list(entry.stages) != ["torchscript"]
        ]

    def model(self, name: str | None = None) -> Model:
        name = name or self.manifest.default_model
        if name not in self._models:
            self._models[name] = self._load(name, self._runtime)
        return self._models[name]

    def warm(self) -> None:
        """Load and run every model, so that no request pays for a first call."""
        for name in self.model_names():
            model = self.model(name)
            for size in (1, 2, 2, 25, 25):
                model.score(
                    np.zeros((min(size, model.max_alternatives or size), self.schema.width))
                )

    def _load(self, name: str, wanted: Runtime) -> Model:
        entry = self.manifest.models.get(name)
        if entry is None:
            known = ", ".join(self.manifest.models)
            raise NotFoundError(f"{self.task}@{self.version} has no model {name!r}: it has {known}")
        if name not in self.model_names():
            raise NotFoundError(
                f"{name} runs on TorchScript alone, which needs torch and Python 3.13 or older"
            )
        features = self.features
        if entry.members:
            members = [self._load(member, "onnx") for member in entry.members]
            return Blend(name, entry, features, members)
        usable = wanted in entry.stages and (wanted == "onnx" or self._has_torchscript)
        runtime = wanted if usable else "onnx" if "onnx" in entry.stages else "torchscript"
        stages = {
            stage: self._stage(file, runtime) for stage, file in entry.stages[runtime].items()
        }
        shared = self.manifest.price_limits, self.demand
        return FORMS[entry.form](name, entry, runtime, features, stages, *shared)

    def _stage(self, file: str, runtime: Runtime) -> Stage:
        if file not in self._stages:
            if file.endswith(".npz"):
                self._stages[file] = Transform.load(self.read(file)).of_sets
            elif file.endswith(".trees.onnx"):
                self._stages[file] = load_trees(self.read(file))
            else:
                self._stages[file] = load_stage(self.read(file), runtime)
        return self._stages[file]
