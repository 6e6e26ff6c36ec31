"""Writing a fitted lineup as a release, ready to be measured and published."""

import shutil
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from choicerank.service.scoring.engine.demand import DEMAND_FILE
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.release.manifest import Manifest, seal
from choicerank.service.scoring.requests.profile import Binner
from choicerank.training.dataset.choices import Choices
from choicerank.training.dataset.seen import SEEN_FILE, set_hashes
from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.export.graphs import check_exports, export
from choicerank.training.fit.demand import FittedDemand, can_fit_demand, fit_demand
from choicerank.training.fit.lineup import Lineup
from choicerank.training.fit.prices import fit_price_limits
from choicerank.training.fit.problem import Problem
from choicerank.training.objective import offsets_of
from choicerank.training.options import Options
from choicerank.training.predict import as_displayed
from choicerank.training.sources.registry import Derived
from choicerank.training.spec import Spec

_PROFILED_SETS = 20_000


@dataclass(frozen=True)
class Fit:
    lineup: Lineup
    derived: Derived
    sets: Array  # all that it was given, booked or not
    left_out: int  # so that validation keeps the split's promises


@dataclass(frozen=True)
class Built:
    """A release that is exported and checked, but not published."""

    release: Release
    lineup: Lineup
    demand: FittedDemand | None

    @property
    def data(self) -> ChoiceSets:
        return self.lineup.problem.data

    def predictions(self, sets: Array) -> dict[str, Array]:
        models = map(self.release.model, self.release.manifest.models)
        return {model.name: as_displayed(model, self.data, sets) for model in models}


def build_release(fit: Fit, spec: Spec, choices: Choices, options: Options, folder: Path) -> Built:
    lineup, data = fit.lineup, fit.lineup.problem.data
    for name, path in spec.attachments().items():
        shutil.copyfile(path, folder / name)
    for name, array in (
        fit.derived.files | {SEEN_FILE: np.unique(set_hashes(data, fit.sets))}
    ).items():
        np.save(folder / name, array)
    manifest = Manifest(
        task=spec.task,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        schema=data.schema,
        price_limits=fit_price_limits(
            data, fit.sets, constrained=not options.recipe.plain_features
        ),
        profile=_profile(data, fit.sets),
        default_model=lineup.default,
        models=export(lineup, folder),
        spec=spec.portable(),
        sources=(*([spec.history.format] if spec.history else []), *fit.derived.sources),
        source=spec.source,
        settings=asdict(options),
        data_fingerprint=choices.fingerprint,
    )
    seal(folder, manifest)
    check_exports(lineup, folder)
    demand = write_demand(lineup.problem, choices, fit.sets, folder)
    return Built(Release(folder), lineup, demand)


def write_demand(
    problem: Problem, choices: Choices, sets: Array, folder: Path
) -> FittedDemand | None:
    """Gives the release in `folder` a model of demand, if these sets show enough of it."""
    if not can_fit_demand(problem, sets := choices.showing_demand(sets)):
        return None
    release = Release(folder, runtime="onnx")
    fitted = fit_demand(problem, sets, release.model(), choices.spec.data.unbooked_rate)
    (folder / DEMAND_FILE).write_bytes(fitted.demand.dump())
    seal(folder, release.manifest)
    return fitted


def _profile(data: ChoiceSets, sets: Array) -> dict[str, tuple[float, ...]]:
    binner = Binner(data.schema)
    counts = binner.empty()
    for block in data.in_blocks(sets[:: 1 + len(sets) // _PROFILED_SETS]):
        binner.add_sets(counts, data.matrix(block), offsets_of(data.sizes(block)))
    return binner.shares(counts)
