"""From a TOML file or a dict to a checked spec."""

import json
import tomllib
from collections.abc import Callable, Mapping
from datetime import date
from pathlib import Path
from typing import Any

import msgspec

from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.spec import Dialect, Spec
from choicerank.training.spec.checks import check_spec
from choicerank.training.spec.messages import explained

TO_DO = "TO DO"  # the value of a key that a draft leaves to its user


class _WithDialect(msgspec.Struct):
    """So that an error names the key as a spec has it."""

    data: Dialect


def load_spec(source: Spec | Mapping[str, Any] | Path | str) -> Spec:
    """From a TOML file, whose paths are relative to it, or from the same keys in a dict."""
    if isinstance(source, Spec):
        return source
    if isinstance(source, Mapping):
        folder, plain = Path(), dict(source)
    else:
        folder, plain = Path(source).parent, _parsed(Path(source), tomllib.loads)
    if isinstance(plain.get("example"), str):
        plain["example"] = _parsed(folder / plain["example"], json.loads)
    _refuse_open_questions(plain)
    try:
        spec = msgspec.convert(msgspec.to_builtins(plain, enc_hook=_plain), Spec)
    except (msgspec.ValidationError, TypeError, ValueError) as error:
        raise explained(error) from None
    check_spec(spec)
    return spec.relative_to(folder)


def load_dialect(**keys: str | None) -> Dialect:
    given = {key: value for key, value in keys.items() if value is not None}
    try:
        return msgspec.convert({"data": given}, _WithDialect).data
    except msgspec.ValidationError as error:
        raise explained(error) from None


def _refuse_open_questions(plain: Mapping[str, Any]) -> None:
    for section, entries in plain.items():
        for key, value in entries.items() if isinstance(entries, Mapping) else ():
            if isinstance(value, str) and value == TO_DO:
                cause = "the table can be read in several ways: settle the TO DO at this line"
                raise InputError(cause, f"{section}.{key}")


def _plain(value: object) -> object:
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, date):  # such as a pandas Timestamp
        return value.isoformat()
    raise TypeError(f"a spec cannot hold a {type(value).__name__}")


def _parsed(path: Path, parse: Callable[[str], Any]) -> Any:
    try:
        return parse(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        kind = "JSON" if parse is json.loads else "TOML"
        mistaken = kind == "TOML" and path.suffix != ".toml"
        advice = "; this must be a spec, and `choicerank init` drafts one" if mistaken else ""
        raise InputError(f"{path} is not valid {kind}: {error}{advice}") from None
