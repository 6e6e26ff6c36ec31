"""`choicerank serve`. Its options are made from the server's settings, so the two cannot differ."""

import os
import re
from inspect import Parameter, Signature
from typing import Annotated, Any, get_args

import msgspec
import typer

from choicerank.service.api.settings import Settings
from choicerank.service.scoring.errors import InputError

app = typer.Typer()


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _variable(name: str) -> str:
    return f"CHOICERANK_{name.upper()}"


def _option(setting: msgspec.structs.FieldInfo) -> Parameter:
    kind, meta = get_args(setting.type)
    default = getattr(Settings(), setting.name)
    flag = [_flag(setting.name)] if default is False else []
    option = typer.Option(*flag, envvar=_variable(setting.name), help=meta.description)
    annotation = Annotated[kind, option]  # type: ignore[valid-type]
    return Parameter(setting.name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _refuse_blank_secrets(options: dict[str, Any]) -> None:
    """A secret that failed to arrive leaves its variable empty, which Typer takes for unset."""
    for name in ("api_key", "secret", "events"):
        given, source = options[name], _flag(name)
        if not given and given != "":
            given, source = os.environ.get(_variable(name)), _variable(name)
        if isinstance(given, str) and not given.strip():
            raise InputError("is empty: give it a value, or leave it out altogether", source)


def serve(**options: Any) -> None:
    """Rank over HTTP with the live releases of a store."""
    from choicerank.service.api.server import run

    _refuse_blank_secrets(options)
    for name in ("api_key", "cors_origin"):
        options[name] = [item for text in options[name] or () for item in text.split(",")]
        if not all(map(str.strip, options[name])):
            raise InputError("must not be empty", _flag(name))
    for origin in options["cors_origin"]:
        if not re.fullmatch(r"\*|[a-z][a-z+.-]*://[^/A-Z]+", origin):
            cause = f"browsers send a lower-case origin such as https://shop.example, not {origin}"
            raise InputError(cause, "--cors-origin")
    try:
        settings = msgspec.convert(options, Settings)
    except msgspec.ValidationError as error:
        cause, _, name = str(error).replace("`", "").partition(" - at $.")
        raise InputError(cause.lower(), _flag(name)) from None
    run(settings)


serve.__signature__ = Signature(list(map(_option, msgspec.structs.fields(Settings))))  # type: ignore[attr-defined]
app.command()(serve)
