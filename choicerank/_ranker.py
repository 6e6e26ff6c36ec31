from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from choicerank.service.experiments.live.state import open_live
from choicerank.service.scoring.decisions import explain
from choicerank.service.scoring.decisions.ranking import Ranked, ranking
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.release.store import DEFAULT_STORE, DEMO_STORE, Store
from choicerank.service.scoring.requests.readers import reader_for

if TYPE_CHECKING:
    from pandas import DataFrame

    from choicerank.training.tables.files import DialectOptions, Source

Record = Mapping[str, Any]


def load(
    task: str, model: str | None = None, *, store: Path | str = DEFAULT_STORE, demo: bool = False
) -> "Ranker":
    """A task's live model, or one named as `hnet` or `hnet@3`. `demo` reads the packaged store."""
    return Ranker(*open_live(Store(DEMO_STORE if demo else store), task, model))


class Ranker:
    """One model of one release. Requests have the fields, checks and answers of `POST /rank`."""

    def __init__(self, release: Release, model: str) -> None:
        self.task, self.version, self.model = release.task, release.version, model
        self.models = release.model_names()
        self._release, self._model, self._reader = (
            release,
            release.model(model),
            reader_for(release),
        )

    def __repr__(self) -> str:
        return f"<Ranker {self.task}: {self.model}@{self.version}>"

    def rank(
        self,
        alternatives: "Sequence[Record] | DataFrame",
        context: Record | None = None,
        *,
        history: Sequence[Record] | None = None,
        top_k: int | None = None,
    ) -> list[Ranked]:
        """The alternatives, likeliest first, each with its `id`, `rank` and `probability`."""
        choices = self._reader.convert(_request(alternatives, context, history, top_k))
        return ranking(choices.ids, self._model.score(choices.matrix).probabilities, choices.top_k)

    def compare(
        self,
        alternatives: "Sequence[Record] | DataFrame",
        context: Record | None = None,
        *,
        history: Sequence[Record] | None = None,
        models: Sequence[str] | None = None,
    ) -> list[dict[str, Any]]:
        """The ranking and timings of several models of the release; by default, of all."""
        choices = self._reader.convert(_request(alternatives, context, history))
        return explain.compare(map(self._release.model, models or self.models), choices)

    def explain(
        self,
        alternatives: "Sequence[Record] | DataFrame",
        context: Record | None = None,
        *,
        history: Sequence[Record] | None = None,
        feature: str | None = None,
        step: float = 0.05,
        ids: Sequence[str | int] | None = None,
    ) -> dict[str, Any]:
        """Each feature's effect, the elasticities of `feature`, and where a share would go."""
        request = _request(alternatives, context, history)
        asked: dict[str, Any] = {"feature": feature, "step": step, "ids": ids, "max_work": None}
        return explain.explain(self._model, self._release.schema, self._reader, request, **asked)

    def predict(self, data: "Source", **dialect: "Unpack[DialectOptions]") -> "DataFrame":
        """Score every alternative of a table that is laid out as the training data was.

        Args:
            data: The path of a file or of a folder of Parquet files, or a DataFrame.
            **dialect: `encoding`, `separator`, `decimal`, `date_format` or `sheet`, where the
                file is not written as the task's spec says.

        Returns:
            The columns `set_id`, `alternative_id`, `probability` and `rank`. Its `attrs["notes"]`
            lists what was left out, and how many values were unseen levels.
        """
        from choicerank.training.predict import predict

        return predict(self._release, data, self.model, **dialect)

    def evaluate(
        self, data: "Source", **dialect: "Unpack[DialectOptions]"
    ) -> dict[str, dict[str, float]]:
        """Measure the release on labelled sets.

        Args:
            data: A table as for `predict`, with its choice column.
            **dialect: As for `predict`.

        Returns:
            NLL, top-1, top-5 and MRR, under the name of each model and of two baselines.
        """
        from choicerank.training.evaluate import evaluate

        return evaluate(self._release, data, **dialect)[0]


def _request(
    alternatives: Any, context: Record | None, history: Any, top_k: int | None = None
) -> dict[str, Any]:
    request = {"alternatives": _records(alternatives), "context": _record(context)}
    optional = {"history": None if history is None else _records(history), "top_k": top_k}
    return request | {key: value for key, value in optional.items() if value is not None}


def _record(row: Any) -> Any:
    if row is None:
        return {}
    return dict(_with_gaps(row) if hasattr(row, "notna") else row)


def _records(rows: Any) -> Any:
    return _with_gaps(rows).to_dict("records") if hasattr(rows, "notna") else list(rows)


def _with_gaps(values: Any) -> Any:
    """A DataFrame or Series, with None for its NaN."""
    return values.astype(object).where(values.notna(), None)
