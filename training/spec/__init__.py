"""The spec: which columns of a table mean what."""

from choicerank.service.scoring.release.spec import Alternatives, Context, Data, Dialect, Spec
from choicerank.training.spec.loading import load_dialect, load_spec
from choicerank.training.spec.messages import suggestion

__all__ = [
    "Alternatives",
    "Context",
    "Data",
    "Dialect",
    "Spec",
    "load_dialect",
    "load_spec",
    "suggestion",
]
