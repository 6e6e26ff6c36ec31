"""The report's tables, and the page that holds them."""

from html import escape

from service.scoring.manifest import Manifest
from training.report.evidence import Evidence


def render_report(manifest: Manifest, evidence: Evidence) -> str:
    return f"<!doctype html><title>{escape(manifest.task)}</title>"
