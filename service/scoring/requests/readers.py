"""Which reader a release's requests need."""

from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.requests.request import MAX_ALTERNATIVES, RequestReader
from choicerank.service.scoring.sources.trivago.catalogue import Catalogue
from choicerank.service.scoring.sources.trivago.reader import HistoryReader


def reader_for(release: Release, max_alternatives: int = MAX_ALTERNATIVES) -> RequestReader:
    if release.manifest.sources:
        return HistoryReader(release.schema, Catalogue.load(release.read), max_alternatives)
    return RequestReader(release.schema, max_alternatives, release.manifest.price_limits)
