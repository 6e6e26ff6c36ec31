"""Drafting a spec from a table: by what its columns hold, and by their names where that is open."""

from training.data.draft.drafting import draft_spec
from training.data.draft.text import Draft

__all__ = ["Draft", "draft_spec"]
