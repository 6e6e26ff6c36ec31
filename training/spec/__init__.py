"""The spec: which columns of a table mean what."""

from choicerank.training.spec.loading import load_dialect, load_spec
from choicerank.training.spec.messages import suggestion
from choicerank.training.spec.sections import Alternatives, Context, Data, Dialect, Spec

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
