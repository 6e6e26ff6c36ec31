"""A drafted spec, and its commented TOML."""

import textwrap
from dataclasses import dataclass, field
from typing import Any

import msgspec
import tomli_w

from choicerank.training.spec import Spec
from choicerank.training.spec.loading import TO_DO
from choicerank.training.tables.draft.layout import Layout

_COMMENTS = {
    "task": "served at POST /rank/<task>",
    "path": "relative to this file",
    "layout": "one row is one choice",
    "set_id": "rows that share it were shown together",
    "choice": "what was chosen",
    "offers": "each row is a search, and this field holds its offers",
    "chosen": "the value that marks the chosen row",
    "coding": "how the choice names the chosen alternative",
    "none": "choosing this alternative is booking nothing",
    "clicks": "a weaker sign of interest than a booking",
    "weight": "of each set, in the likelihood and the metrics",
    "user": "each one's earlier bookings are learned from",
    "position": "display rank: its pull is learned, then left out when serving",
    "group": "each stays on one side of every split",
    "time": "test on the latest sets, not on a random share",
    "available": "0 where an alternative was not on offer",
    "lists": "the separator of each",
    "cyclic": "the period of each",
    "price": "a lower price never makes an offer less likely",
    "items": "ids that are known by their record of clicks and bookings",
    "computed": "Computed from each offer, in JMESPath:",
}
_HEADINGS = {
    "data": "",
    "outcomes": "  # the table of bookings, clicks and cancellations",
    "alternatives": "  # features that differ within a set",
    "context": "  # features of the search, the same for a whole set",
}


@dataclass
class Draft:
    spec: Spec
    layout: Layout
    notes: list[str]  # on rows that were skipped
    left_out: dict[str, str] = field(default_factory=dict)  # with the reason for each
    to_do: list[str] = field(default_factory=list)  # what would stop training

    @property
    def is_ready(self) -> bool:
        return not (self.to_do or self.layout.questions)

    def toml(self, paths: dict[str, str]) -> str:
        """`paths` has that of each section's table."""
        plain = msgspec.to_builtins(self.spec.portable())
        lines = [
            "# Drafted by `choicerank init`. Read it over before you train.",
            "# Requests must send each feature that has no gaps: delete those they cannot.",
        ]
        for remark in *self.notes, *(f"{TO_DO}: {task}" for task in self.to_do):
            lines += _comment(remark)
        lines.append(_entry("task", plain["task"]))
        for section, heading in _HEADINGS.items():
            if entries := plain.get(section):
                lines += ["", f"[{section}]{heading}"]
                lines += [_entry("path", paths[section])] if section in paths else []
                write = self._data_entry if section == "data" else _entry
                lines += [write(key, value) for key, value in entries.items()]
                suggested = self.layout.suggestions if section == "data" else {}
                lines += [f"# {_entry(key, value)}" for key, value in suggested.items()]
                if section == "alternatives" and "numeric" in entries and "price" not in entries:
                    lines.append(f'# price = "…"  # name it if there is one: {_COMMENTS["price"]}')
        if (name := self.spec.data.alternative_id) in self.spec.alternatives.categorical:
            lines += ["", *_comment(f"{name} is a feature too, so requests send it beside id.")]
        if self.left_out:
            lines += ["", "# Left out:"]
            for name, why in self.left_out.items():
                lines += _comment(f"- {name}: {why}")
        return "\n".join(lines) + "\n"

    def _data_entry(self, key: str, value: Any) -> str:
        if question := self.layout.questions.get(key):
            return "\n".join([*_comment(question), f'{key} = "{TO_DO}"  # perhaps {_value(value)}'])
        return _entry(key, value, self.layout.remarks.get(key))


def _comment(text: str) -> list[str]:
    printable = "".join(each if each.isprintable() else " " for each in text)
    return textwrap.wrap(printable, 100, initial_indent="# ", subsequent_indent="#   ")


def _entry(key: str, value: Any, remark: str | None = None) -> str:
    line, remark = f"{key} = {_value(value)}", remark or _COMMENTS.get(key)
    if isinstance(value, list) and len(line) > 100:
        return f"{key} = [\n" + "".join(f"    {_value(each)},\n" for each in value) + "]"
    if key == "computed":
        pairs = (f"computed.{_value({name: each})[2:-2]}" for name, each in value.items())
        return "\n".join([f"# {remark}", *pairs])
    return f"{line}  # {remark}" if remark else line


def _value(value: Any) -> str:
    """On one line, which tomli-w does not offer for arrays and tables."""
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, dict):
        pairs = (tomli_w.dumps({key: 0})[:-2] + _value(each) for key, each in value.items())
        return f"{{ {', '.join(pairs)} }}"
    whole = isinstance(value, float) and value.is_integer()
    return tomli_w.dumps({"v": int(value) if whole else value}).removeprefix("v = ").strip()
