"""What a user can ask of a training run."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import msgspec
import torch

from choicerank.service.scoring.errors import InputError
from choicerank.training.models import BLEND, DISTILLED
from choicerank.training.models.distilled import Distilled
from choicerank.training.models.settings import Settings, Shape
from choicerank.training.presets import PRESETS, Preset

_USUAL_BUDGET = 1.5


@dataclass(frozen=True, kw_only=True)
class Options:
    models: Sequence[str] | None = None  # by default, all that the preset has
    preset: str = "default"
    seed: int = 0
    test_share: float = 0.2
    folds: int | None = None  # cross-validate instead of holding out `test_share`
    tune: int = 0  # trials for each model
    latency_budget: float | None = (
        None  # for a request, in costs of one that a distilled network scores
    )
    device: str = "cpu"
    max_epochs: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)  # overrides, for every model

    def __post_init__(self) -> None:
        if isinstance(self.models, str):
            object.__setattr__(self, "models", self.models.replace(",", " ").lower().split())
        for each in fields(self):
            value = _checked(getattr(self, each.name), each.type, each.name)
            object.__setattr__(self, each.name, value)
        if self.preset not in PRESETS:
            raise InputError(f"must be {' or '.join(PRESETS)}", "preset")
        if self.models is not None and not set(self.models) - {BLEND, DISTILLED}:
            raise InputError("name at least one model besides blend and distilled", "models")
        for name in self.models or ():
            if name not in self.recipe.names():
                known = ", ".join(self.recipe.names())
                raise InputError(
                    f"the {self.preset} preset has no {name!r}: it has {known}", "models"
                )
        object.__setattr__(self, "settings", _checked_settings(self.settings))
        if not 0 <= self.seed < 2**30:
            raise InputError(f"must be between 0 and {2**30 - 1}", "seed")
        if self.tune < 0 or (self.max_epochs or 0) < 0 or not self.budget > 0:
            raise InputError("trials, epochs and the latency budget cannot be negative")
        try:
            torch.empty(0, device=self.device)
        except (RuntimeError, AssertionError, ImportError) as error:
            raise InputError(
                f"cannot use {self.device!r}: {str(error).splitlines()[0]}", "device"
            ) from None

    @property
    def recipe(self) -> Preset:
        return PRESETS[self.preset]

    @property
    def budget(self) -> float:
        """Unless one is given, there is a budget only where a cheap model can stand in."""
        usual = _USUAL_BUDGET if DISTILLED in self.names() else math.inf
        return usual if self.latency_budget is None else self.latency_budget

    def names(self) -> list[str]:
        return [name for name in self.recipe.names() if self.models is None or name in self.models]

    def settings_of(self, name: str, shape: Shape) -> Settings:
        model = Distilled if name == DISTILLED else self.recipe.models[name]
        preset = model.default_settings(shape)
        settings = replace(
            preset, **{"max_epochs": self.max_epochs or preset.max_epochs, **self.settings}
        )
        if "heads" in model.searched and settings.width % settings.heads:
            raise InputError(f"must divide the width, {settings.width}", "settings.heads")
        return settings


def _checked_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    types = {each.name: each.type for each in fields(Settings)}
    for key in settings.keys() - types:
        raise InputError(f"no setting {key!r}: there are {', '.join(types)}", "settings")
    return {key: _checked(value, types[key], f"settings.{key}") for key, value in settings.items()}


def _checked(value: object, kind: Any, name: str) -> Any:
    try:
        return msgspec.convert(value.tolist() if hasattr(value, "tolist") else value, kind)
    except msgspec.ValidationError as error:
        cause = str(error).replace("`", "").partition(" - at ")[0]
        raise InputError(cause[0].lower() + cause[1:], name) from None
