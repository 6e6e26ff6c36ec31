"""Reading a release of format 1 as one of today's format. Its graphs stay as they are."""

from typing import Any

Json = dict[str, Any]


def upgraded(manifest: Json) -> Json:
    spec = manifest.get("spec") or None
    uniform_nll = manifest.get("baselines", {}).get("uniform", {}).get("nll")
    return manifest | {
        "features": "features.onnx",
        "schema": manifest["schema"] | {"price": _price(manifest["schema"])},
        "models": {
            name: _model(name, each, uniform_nll) for name, each in manifest["models"].items()
        },
        "spec": spec,
        "sources": [spec["history"]["format"]] if spec and "history" in spec else [],
    }


def _price(schema: Json) -> str | None:
    """Format 1 had no price role. A release's one decreasing feature stands in for it."""
    features = schema["alternatives"]
    decreasing = [each["name"] for each in features if each.get("monotone") == "decreasing"]
    return decreasing[0] if len(decreasing) == 1 else None


def _model(name: str, entry: Json, uniform_nll: float | None) -> Json:
    return entry | {
        "form": "pairs" if entry.get("solver") else "network",
        "has_attention": name == "transformer",
        "beats_uniform": not uniform_nll or entry.get("metrics", {}).get("nll", 0) < uniform_nll,
    }
