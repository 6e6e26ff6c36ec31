"""Which reader a release's requests need."""

from service.scoring.release import Release
from service.scoring.request import MAX_ALTERNATIVES, RequestReader


def reader_for(release: Release, max_alternatives: int = MAX_ALTERNATIVES) -> RequestReader:
    return RequestReader(release.schema, max_alternatives)
