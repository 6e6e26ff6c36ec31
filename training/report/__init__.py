"""A release's self-contained HTML report."""

from choicerank.training.report.render import render_report

__all__ = ["render_report"]
