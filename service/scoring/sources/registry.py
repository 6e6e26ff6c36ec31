"""The sources, by the names that a manifest uses, and a release's reader of requests."""

from choicerank.service.scoring.errors import ReleaseError
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.requests.request import MAX_ALTERNATIVES, RequestReader
from choicerank.service.scoring.sources.base import Source
from choicerank.service.scoring.sources.items import Items
from choicerank.service.scoring.sources.matches import Matches
from choicerank.service.scoring.sources.travellers import Travellers
from choicerank.service.scoring.sources.trivago.source import ActionLog

TRAVELLERS = "travellers"
SOURCES: dict[str, type[Source]] = {
    "matches": Matches,
    TRAVELLERS: Travellers,
    "items": Items,
    "trivago": ActionLog,
}


def reader_for(release: Release, max_alternatives: int = MAX_ALTERNATIVES) -> RequestReader:
    manifest = release.manifest
    for name in set(manifest.sources) - SOURCES.keys():
        raise ReleaseError(f"the release {release.folder} needs the source {name}: upgrade")
    sources = [SOURCES[name](release.schema, release) for name in manifest.sources]
    return RequestReader(release.schema, max_alternatives, manifest.price_limits, sources)
