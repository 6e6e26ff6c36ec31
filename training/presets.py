"""The two ways to build a release: ours, and the papers' as a baseline."""

from dataclasses import dataclass

from choicerank.service.scoring.engine.runtime import has_torchscript
from choicerank.training.models import BLEND, DISTILLED, MODELS, published
from choicerank.training.models.base import ChoiceModel


@dataclass(frozen=True, kw_only=True)
class Preset:
    models: dict[str, type[ChoiceModel]]
    combined: tuple[str, ...] = ()  # the models that are made from those
    plain_features: bool = False  # standardised columns alone, and no monotone constraint
    members: int = 1  # of each model's ensemble, on small data
    ridges: tuple[float, ...] = (0.0,)  # the logit's penalties, tried in this order

    def names(self) -> list[str]:
        """Those that can be exported here."""
        own = (n for n, each in self.models.items() if has_torchscript() or "onnx" in each.runtimes)
        return [*own, *self.combined]


PRESETS = {
    "default": Preset(
        models=MODELS,
        combined=(BLEND, DISTILLED),
        members=5,
        ridges=(1000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3),
    ),
    "published": Preset(models=published.MODELS, plain_features=True),
}
