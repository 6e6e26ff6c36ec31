import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from choicerank.service.experiments.live.state import Live, open_live, read_live
from choicerank.service.scoring.decisions import explain
from choicerank.service.scoring.decisions.policy import policy_in
from choicerank.service.scoring.decisions.ranking import Arranger, Ranked
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.release.store import DEFAULT_STORE, DEMO_STORE, open_store
from choicerank.service.scoring.requests.parsing import to_json
from choicerank.service.scoring.requests.warnings import RequestWarning
from choicerank.service.scoring.sources.registry import reader_for

if TYPE_CHECKING:
    from pandas import DataFrame

    from choicerank.training.tables.files import DialectOptions, Source

Record = Mapping[str, Any]


def load(
    task: str, model: str | None = None, *, store: Path | str = DEFAULT_STORE, demo: bool = False
) -> "Ranker":
    """Open a model to rank with.

    Args:
        task: The name that its spec gave.
        model: Such as `"hnet"`, or `"hnet@3"` for release 3. By default, the live one.
        store: A folder, or `s3://bucket/prefix`.
        demo: Use the packaged demo releases in place of `store`.

    Returns:
        The model as it is now. It does not follow later promotions.

    Raises:
        NotFoundError: If there is no such task, release or model.
        ReleaseError: If the release is damaged.
    """
    opened = open_store(DEMO_STORE if demo else store)
    return Ranker(*open_live(opened, task, model), read_live(opened, task))


class Ranking(list[Ranked]):
    """The offers from the top of the page: each one's `id`, `rank` and `probability`.

    Attributes:
        conversion: The page's chance of a booking, if the release knows demand. Each offer then
            has its part of that as `booking_probability`.
        warnings: What was odd about the request, each with its `field` and `message`.
    """

    conversion: float | None = None
    warnings: Sequence[RequestWarning] = ()


class Ranker:
    """One model of one release. Requests have the fields, checks and answers of `POST /rank`.

    Attributes:
        task: The task's name.
        version: The release's number.
        model: The model's name.
        models: The names of all the release's models.
    """

    def __init__(self, release: Release, model: str, state: Live) -> None:
        self.task, self.version, self.model = release.task, release.version, model
        self.models = release.model_names()
        self._release, self._state = release, state
        self._model, self._reader = release.model(model), reader_for(release)
        self._arranger = Arranger(self._model)

    def __repr__(self) -> str:
        return f"<Ranker {self.task}: {self.model}@{self.version}>"

    def rank(
        self,
        alternatives: "Sequence[Record] | DataFrame",
        context: Record | None = None,
        *,
        history: Sequence[Record] | None = None,
        top_k: int | None = None,
        policy: Record | str | None = None,
    ) -> Ranking:
        """Rank one search.

        Args:
            alternatives: The offers, each with an `id` and the task's features.
            context: The features of the search itself.
            history: The user's earlier bookings, or their actions for a task with an action log.
            top_k: Return only so many offers.
            policy: Rules such as `{"maximize": "margin"}`, or the name of stored ones. By
                default, the task's default policy.

        Returns:
            The page. Anything odd about the request is also raised as a `UserWarning`.

        Raises:
            InputError: If a field is missing or wrong. Its `field` names the place.
        """
        body = to_json(_request(alternatives, context, history=history, top_k=top_k, policy=policy))
        sent = self._state.default_policy if policy is None else policy_in(body)
        rules = self._state.policy(sent) if isinstance(sent, str) else sent
        choices = self._reader.read(body, rules.fields if rules else ())
        scored = self._model.score(choices.matrix)
        page = self._arranger.under(rules, choices, scored, is_stored=isinstance(sent, str))
        ranking = Ranking(page.ranking(choices.ids))
        ranking.conversion, ranking.warnings = page.conversion, [*page.warnings, *choices.warnings]
        for each in ranking.warnings:
            warnings.warn(f"{each.field}: {each.message}", stacklevel=2)
        return ranking

    def compare(
        self,
        alternatives: "Sequence[Record] | DataFrame",
        context: Record | None = None,
        *,
        history: Sequence[Record] | None = None,
        models: Sequence[str] | None = None,
    ) -> list[dict[str, Any]]:
        """Rank one search with several models of the release.

        Args:
            alternatives: As for `rank`.
            context: As for `rank`.
            history: As for `rank`.
            models: Their names. By default, all.

        Returns:
            For each model, its `ranking`, `runtime` and `solver`, and the seconds that it took.
        """
        choices = self._reader.convert(_request(alternatives, context, history=history))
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
        """Say why offers rank as they do.

        Args:
            alternatives: As for `rank`.
            context: As for `rank`.
            history: As for `rank`.
            feature: The numeric field to give elasticities for. By default, the price.
            step: The fraction by which that field is moved each way.
            ids: The offers to explain. By default, all.

        Returns:
            What `POST /explain` answers: for each offer, the effect of each feature, its
            elasticities, and where its share would go without it.
        """
        request = _request(alternatives, context, history=history)
        asked: dict[str, Any] = {"feature": feature, "step": step, "ids": ids, "max_work": None}
        return explain.explain(self._model, self._release.schema, self._reader, request, **asked)

    def predict(
        self,
        data: "Source",
        *,
        outcomes: "Source | None" = None,
        **dialect: "Unpack[DialectOptions]",
    ) -> "DataFrame":
        """Score every alternative of a table that is laid out as the training data was.

        Args:
            data: The path of a file or of a folder of Parquet files, or a DataFrame.
            outcomes: Its table of bookings, from which a task with users takes their histories.
            **dialect: `encoding`, `separator`, `decimal`, `date_format` or `sheet`, where the
                file is not written as the task's spec says.

        Returns:
            The columns `set_id`, `alternative_id`, `probability` and `rank`, and with demand
            `booking_probability` and `conversion`. Its `attrs["notes"]`
            lists what was left out, and how many values were unseen levels.
        """
        from choicerank.training.predict import predict

        return predict(self._release, data, self.model, outcomes=outcomes, **dialect)

    def evaluate(
        self,
        data: "Source",
        *,
        outcomes: "Source | None" = None,
        **dialect: "Unpack[DialectOptions]",
    ) -> dict[str, dict[str, float]]:
        """Measure the release on labelled sets.

        Args:
            data: A table as for `predict`, with its choice column.
            outcomes: Its table of bookings, if the task keeps them in a second table.
            **dialect: As for `predict`.

        Returns:
            NLL, top-1, top-5 and MRR, under the name of each model and of two baselines.
        """
        from choicerank.training.evaluate import evaluate
        from choicerank.training.predict import sets_for

        _, sets = sets_for(self._release, data, labelled=True, outcomes=outcomes, **dialect)
        return evaluate(self._release, sets)[0]


def _request(alternatives: Any, context: Record | None, **optional: Any) -> dict[str, Any]:
    request = {"alternatives": _records(alternatives), "context": _record(context)}
    request |= {key: value for key, value in optional.items() if value is not None}
    return request | ({"history": _records(request["history"])} if "history" in request else {})


def _record(row: Any) -> Any:
    if row is None:
        return {}
    return dict(_with_gaps(row) if hasattr(row, "notna") else row)


def _records(rows: Any) -> Any:
    return _with_gaps(rows).to_dict("records") if hasattr(rows, "notna") else list(rows)


def _with_gaps(values: Any) -> Any:
    """A DataFrame or Series, with None for its NaN."""
    return values.astype(object).where(values.notna(), None)
