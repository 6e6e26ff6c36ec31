"""Drafting a spec from a table: by what its columns hold, and by their names where that is open."""

from choicerank.training.tables.draft.drafting import draft_spec
from choicerank.training.tables.draft.text import Draft

__all__ = ["Draft", "draft_spec"]
