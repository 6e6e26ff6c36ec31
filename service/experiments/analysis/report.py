"""An experiment's report in words, for the terminal and as one HTML file."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

import jinja2

from choicerank.service.experiments.analysis.experiment import ArmReport, Report
from choicerank.service.experiments.analysis.interleaving import Preference
from choicerank.service.experiments.analysis.statistics import (
    ALPHA,
    CAP_PERCENTILE,
    RATIO_ALARM,
    Lift,
    is_worse,
    users_to_decide,
)

_CONFIDENCE = f"{1 - ALPHA:.0%}"
_GAP = "–"
_LONGEST_WAIT = 365 * 86400


class Advice(NamedTuple):
    action: Literal["ship", "stop", "wait", "fix"]
    sentence: str


class Words(NamedTuple):
    """A report of either kind, ready to print."""

    started: float
    advice: Advice
    verdict: str
    arms: list[str]
    table: list[tuple[str, list[str]]]
    notes: list[str]


def in_words(report: Report | Preference) -> Words:
    if isinstance(report, Preference):
        return _preference_in_words(report)
    arms, started = [arm.name for arm in report.arms], report.stages[0].started
    return Words(started, advice(report), verdict(report), arms, table(report), notes(report))


def advice(report: Report) -> Advice:
    control, *challengers = report.arms
    if report.verdict == "invalid":
        return Advice("fix", "Stop, and mend the experiment: its figures cannot be trusted.")
    if report.winner == control.name:
        return Advice("stop", f"Stop the experiment, and keep {control.name}.")
    if report.winner and report.settled:
        return Advice("ship", f"Ship {report.winner}.")
    if report.winner:
        wait = f"for at most {duration(report.window_seconds)}"
        return Advice("wait", f"Wait {wait}: {report.winner} leads, but users may yet book.")
    users, lifts = sum(arm.users for arm in report.arms), [_lift_of(a, report) for a in challengers]
    known = [(each.estimate, each.low, each.high) for each in lifts if each and each.high]
    needs = [
        users_to_decide(size or 0, low, high, users) for size, low, high in known if low < 0 < high
    ]
    more = min(filter(None, needs), default=None)
    return _undecided(
        control.name, users, more, report.made - report.stages[0].started, report.stopped
    )


def _undecided(
    control: str, users: int, more: int | None, seconds: float, stopped: float | None
) -> Advice:
    if stopped:
        return Advice("stop", f"Keep {control}: the experiment ended with no winner.")
    if more is None:
        return Advice("wait", "Wait: there are too few bookings yet to say for how long.")
    days = seconds * more / users / 86400
    if days * 86400 > _LONGEST_WAIT:
        return Advice("stop", f"Stop, and keep {control}: a verdict would take over a year.")
    span = "under a day" if days < 1 else f"about {duration(86400 * round(days))}"
    count = f"{float(f'{more:.2g}'):,.0f}"
    return Advice("wait", f"Wait {span}, or about {count} more users, if the present gap holds.")


def _preference_in_words(report: Preference) -> Words:
    (first, second), share = report.arms, report.share
    found, more = "No user has booked an offer that only one arm supplied.", None
    if share and share.estimate is not None and share.high is not None:
        figures = f"{share.estimate:.1%} ({share.low:.1%} to {share.high:.1%})"
        found = f"Of users who showed a preference, {figures} prefer {second} to {first}."
        estimate, low, high = (each - 0.5 for each in (share.estimate, share.low, share.high))
        more = users_to_decide(estimate, low, high, report.users)
    decided = {
        first: Advice("stop", f"Stop the experiment, and keep {first}."),
        second: Advice("ship", f"Ship {second}."),
    }
    seconds = report.made - report.started
    action = decided.get(report.winner or "") or _undecided(
        first, report.users, more, seconds, report.stopped
    )
    lines = [
        f"{report.users:,} users saw pages that mix both rankings.",
        f"The interval is {_CONFIDENCE}, and stays valid however often the report is read.",
        "Interleaving says which ranking is preferred, and not by how much conversion changes.",
    ]
    votes = [("users who prefer it", [f"{each:,}" for each in report.votes])]
    return Words(report.started, action, found, report.arms, votes, lines)


def verdict(report: Report) -> str:
    control, *challengers = report.arms
    metric = "conversion" if report.metric == "conversion" else "value for each user"
    if report.verdict == "invalid":
        return (
            "No verdict: users did not reach the arms in the planned shares. Look for an arm "
            "whose requests fail, or whose events are dropped."
        )
    if not any(arm.users for arm in report.arms):
        return "No users yet. A request joins the experiment when it has an X-User-Id header."
    if report.winner is None:
        worse = [arm.name for arm in challengers if is_worse(_lift_of(arm, report))]
        aside = f" Worse than {control.name}: {', '.join(worse)}." if worse else ""
        yet = "" if report.stopped else " yet"
        return f"No winner{yet}: no arm is clearly best in {metric}.{aside}"
    wins = f"{report.winner} wins{'' if report.settled else ' so far'}"
    if report.winner == control.name:
        return f"{wins}: every other arm has a lower {metric}."
    best = next(arm for arm in challengers if arm.name == report.winner)
    return f"{wins}: {metric} against {control.name} is {_lift_text(_lift_of(best, report))}."


def table(report: Report) -> list[tuple[str, list[str]]]:
    """A row for each measure, with a cell for each arm."""

    def cells(field: str, style: str) -> list[str]:
        values = (getattr(arm, field) for arm in report.arms)
        return [_GAP if value is None else format(value, style) for value in values]

    def lifts(field: str) -> list[str]:
        return ["control", *(_lift_text(getattr(arm, field)) for arm in report.arms[1:])]

    return [
        ("release", cells("version", "d")),
        ("users", cells("users", ",")),
        ("users who booked", cells("converted", ",")),
        ("conversion", cells("conversion", ".2%")),
        ("lift in conversion", lifts("conversion_lift")),
        ("value for each user", cells("value_per_user", ",.2f")),
        ("lift in value", lifts("value_lift")),
        ("rankings", cells("rankings", ",")),
        ("MRR", cells("mrr", ".3f")),
        ("NLL", cells("nll", ".3f")),
        ("top offer, predicted", cells("top_predicted", ".1%")),
        ("top offer, chosen", cells("top_chosen", ".1%")),
        ("calibration error", cells("calibration_error", ".3f")),
        ("latency p50, ms", cells("latency_p50_ms", ".2f")),
        ("latency p99, ms", cells("latency_p99_ms", ".2f")),
    ]


def notes(report: Report) -> list[str]:
    counts = report.counts
    ratio = "fails" if report.sample_ratio_p < RATIO_ALARM else "passes"
    lines = [
        f"Intervals are {_CONFIDENCE}, and stay valid however often the report is read.",
        f"A booking counts within {duration(report.window_seconds)} of its user's first ranking.",
        f"The sample-ratio check {ratio} (p = {report.sample_ratio_p:.2g}).",
    ]
    if len(report.stages) > 1:
        lines.append("Lifts compare users of the same stage, not the totals over all stages.")
        lines.append("A ramp ends every open window, in all arms alike.")
    if report.value_cap is not None:
        lines.append(
            f"A user's value is capped at {report.value_cap:,.2f}, the {CAP_PERCENTILE}th "
            f"percentile of those who spent. Users capped: {counts.capped_users:,}."
        )
    if report.winner and not report.settled:
        lines.append(
            "The users who have had a whole window do not yet show this winner on their own. An "
            "arm that only brought bookings forward would look the same."
        )
    if report.events_expired:
        lines.append(
            "Retention has deleted this experiment's earliest events: figures are partial."
        )
    counted = {
        "Users whose window is still open": counts.open_windows,
        "Users whom a ramp moved to another arm": counts.moved_users,
        "Bookings left out, as the offer was never shown": counts.never_shown,
        "Bookings left out, as they came after the window": counts.after_window,
        "Bookings left out, as a ramp had ended the window": counts.after_ramp,
        "Bookings taken on their request id, as the ranking is not stored": counts.without_ranking,
    }
    return lines + [f"{what}: {count:,}." for what, count in counted.items() if count]


def html(report: Report | Preference) -> str:
    arms, stages = (report.arms, report.stages) if isinstance(report, Report) else ([], [])
    bars = [
        (arm.name, label, lift)
        for arm in arms[1:]
        for label, lift in (("conversion", arm.conversion_lift), ("value", arm.value_lift))
        if lift
    ]
    ends = (abs(end) for *_, lift in bars for end in (lift.low, lift.high, lift.estimate) if end)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"moment": moment, "lift": _lift_text}
    template = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        report=report,
        words=in_words(report),
        stages=stages,
        bars=bars,
        reach=1.05 * max(ends, default=1),
    )


def moment(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC"


def duration(seconds: float) -> str:
    units = {"day": 86400, "hour": 3600, "minute": 60}
    unit = next((unit for unit, length in units.items() if seconds % length == 0), "second")
    count = seconds / units.get(unit, 1)
    return f"{count:g} {unit}{'s' * (count != 1)}"


def _lift_of(arm: ArmReport, report: Report) -> Lift | None:
    return arm.conversion_lift if report.metric == "conversion" else arm.value_lift


def _lift_text(lift: Lift | None) -> str:
    if lift is None:
        return _GAP
    estimate, low, high = (
        "+∞" if each is None else f"{each:+.1%}" for each in (lift.estimate, lift.low, lift.high)
    )
    return f"{estimate} ({low} to {high})"
