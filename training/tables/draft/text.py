"""A drafted spec, and its commented TOML."""

import textwrap
from dataclasses import dataclass, field
from typing import Any

import tomli_w

from choicerank.training.spec import Spec

_COMMENTS = {
    "task": "served at POST /rank/<task>",
    "path": "relative to this file",
    "layout": "one row is one choice",
    "set_id": "rows that share it were shown together",
    "choice": "what was chosen",
    "position": "display rank: its pull is learned, then left out when serving",
    "group": "each stays on one side of every split",
    "time": "test on the latest sets, not on a random share",
    "available": "0 where an alternative was not on offer",
    "lists": "the separator of each",
    "cyclic": "the period of each",
    "monotone": "a lower price never makes an offer less likely",
}
_HEADINGS = {
    "data": "",
    "alternatives": "  # features that differ within a set",
    "context": "  # features of the search, the same for a whole set",
}


@dataclass
class Draft:
    spec: Spec
    left_out: dict[str, str] = field(default_factory=dict)  # with the reason for each
    suggested: dict[str, Any] = field(default_factory=dict)  # keys of [data] for the user to enable
    to_do: list[str] = field(default_factory=list)  # what stands between this draft and training

    def toml(self, data_path: str) -> str:
        plain = self.spec.to_dict()
        plain["data"] = {"path": data_path} | plain["data"]
        lines = ["# Drafted by `choicerank init`. Read it over before you train."]
        lines.append(
            "# Requests must send each feature that has no gaps: delete those they cannot."
        )
        for task in self.to_do:
            lines += _comment(f"TO DO: {task}")
        lines.append(_entry("task", plain["task"]))
        for section, heading in _HEADINGS.items():
            if entries := plain.get(section):
                lines += ["", f"[{section}]{heading}"]
                suggested = self.suggested if section == "data" else {}
                lines += [
                    _entry(key, value) for key, value in entries.items() if key not in suggested
                ]
                lines += [f"# {_entry(key, value)}" for key, value in suggested.items()]
        if (name := self.spec.data.alternative_id) in self.spec.alternatives.categorical:
            lines += ["", *_comment(f"{name} is a feature too, so requests send it beside id.")]
        if self.left_out:
            lines += ["", "# Left out:"]
            for name, why in self.left_out.items():
                lines += _comment(f"- {name}: {why}")
        return "\n".join(lines) + "\n"


def _comment(text: str) -> list[str]:
    printable = "".join(each if each.isprintable() else " " for each in text)
    return textwrap.wrap(printable, 100, initial_indent="# ", subsequent_indent="#   ")


def _entry(key: str, value: Any) -> str:
    line = f"{key} = {_value(value)}"
    if isinstance(value, list) and len(line) > 100:
        return f"{key} = [\n" + "".join(f"    {_value(each)},\n" for each in value) + "]"
    return f"{line}  # {_COMMENTS[key]}" if key in _COMMENTS else line


def _value(value: Any) -> str:
    """On one line, which tomli-w does not offer for arrays and tables."""
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, dict):
        pairs = (tomli_w.dumps({key: 0})[:-2] + _value(each) for key, each in value.items())
        return f"{{ {', '.join(pairs)} }}"
    whole = isinstance(value, float) and value.is_integer()
    return tomli_w.dumps({"v": int(value) if whole else value}).removeprefix("v = ").strip()
