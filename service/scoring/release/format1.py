"""Reading a release of format 1 as one of today's format. Its graphs stay as they are."""

from typing import Any


def upgraded(manifest: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had no price role. A release's one decreasing feature stands in for it."""
    schema = manifest["schema"]
    decreasing = [
        feature["name"]
        for feature in schema["alternatives"]
        if feature.get("monotone") == "decreasing"
    ]
    price = decreasing[0] if len(decreasing) == 1 else None
    spec = manifest.get("spec") or None
    sources = [spec["history"]["format"]] if spec and "history" in spec else []
    return manifest | {"schema": schema | {"price": price}, "spec": spec, "sources": sources}
