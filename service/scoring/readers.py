"""Which reader a release's requests need."""

from service.scoring.history.catalogue import Catalogue
from service.scoring.history.reader import HistoryReader
from service.scoring.release import Release
from service.scoring.request import MAX_ALTERNATIVES, RequestReader


def reader_for(release: Release, max_alternatives: int = MAX_ALTERNATIVES) -> RequestReader:
    if release.manifest.spec.get("history"):
        return HistoryReader(release.schema, Catalogue.load(release.read), max_alternatives)
    return RequestReader(release.schema, max_alternatives)
