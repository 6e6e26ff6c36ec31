"""Hundreds of amenity and filter flags, as a few columns."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import chain

import numpy as np
from sklearn.cluster import FeatureAgglomeration
from sklearn.preprocessing import MultiLabelBinarizer

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.requests.encoding import level_of

GROUPS = 20  # of amenities, and again of filters
SAMPLE = 20_000  # hotels or searches that the groups are fitted on
_MAX_FLAGS = 500
_BLOCK = 20_000

STARS = {f"{stars} star": stars for stars in range(1, 6)}
RATINGS = {"satisfactory rating": 1, "good rating": 2, "very good rating": 3, "excellent rating": 4}


def flag_groups(rows: Sequence[set[str]]) -> list[list[str]]:
    """Flags that go together, by Ward's feature agglomeration. Groups are in order of first use."""
    uses = Counter(chain.from_iterable(map(sorted, rows)))
    common = {flag for flag, _ in uses.most_common(_MAX_FLAGS)}
    flags = [flag for flag in uses if flag in common]
    if len(flags) <= GROUPS:
        return [[flag] for flag in flags] + [[] for _ in range(GROUPS - len(flags))]
    matrix = MultiLabelBinarizer(classes=flags).fit_transform([row & common for row in rows])
    labels = FeatureAgglomeration(GROUPS).fit(matrix).labels_
    groups: dict[int, list[str]] = {}
    for flag, label in zip(flags, labels, strict=True):
        groups.setdefault(label, []).append(flag)
    return list(groups.values())


def evenly(count: int) -> Array:
    """Up to `SAMPLE` places among `count`."""
    return np.linspace(0, count, min(count, SAMPLE), endpoint=False).astype(int)


def hotel_traits(properties: Array, groups: list[list[str]]) -> Array:
    """For each hotel's text: stars, rating, its number of amenities, and that in each group."""
    flags = {flag: at for at, flag in enumerate(dict.fromkeys(chain(STARS, RATINGS, *groups)))}
    traits = np.zeros((len(properties), 3 + len(groups)), np.int16)
    code_of = cache(lambda name: flags.get(level_of(name), -1))
    for start in range(0, len(properties), _BLOCK):
        lists = [(text or "").split("|") for text in properties[start : start + _BLOCK]]
        has = np.zeros((len(flags) + 1, len(lists)), np.int8)  # the last is for any other name
        owner = np.repeat(np.arange(len(lists)), list(map(len, lists)))
        has[list(map(code_of, chain.from_iterable(lists))), owner] = 1
        columns = [
            *(
                np.max([has[flags[f]] * grade for f, grade in s.items()], 0)
                for s in (STARS, RATINGS)
            ),
            has[:-1].sum(0),
            *(has[[flags[flag] for flag in group]].sum(0) for group in groups),
        ]
        traits[start : start + _BLOCK] = np.transpose(columns)
    return traits
