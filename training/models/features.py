"""The transforms that every model shares. They are exported, so serving cannot drift from them.

All arithmetic is in float64, so that every runtime rounds to the same float32 features: a tree
would turn the smallest difference into a jump.
"""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from choicerank.service.scoring.release.schema import Feature, Kind, Schema
from choicerank.training.models.scaling import HUGE, Ramps, Scaler

_VARIANCE_FLOOR = 0.01  # so that a set of near ties does not turn a cent into a deviation
_WEEK, _YEAR = 7.0, 365.25


class Features(NamedTuple):
    """Each is `[set, alternative, column]`."""

    numbers: Tensor
    levels: Tensor  # rows of one table that holds the levels of all categories
    trends: Tensor  # of monotone features: a better value raises its own and lowers the others'


def set_mean(values: Tensor, mask: Tensor | None) -> Tensor:
    """Over the alternatives of `[..., set, alternative, column]`, leaving out padding."""
    if mask is None:
        return values.mean(-2, keepdim=True)
    weights = (mask / mask.sum(-1, keepdim=True, dtype=values.dtype))[..., None]
    return (values * weights).sum(-2, keepdim=True)


class Featurizer(nn.Module):
    """Fitted to a sample of training sets. Padding must repeat a real row of its set."""

    def __init__(self, schema: Schema, sample: Tensor, mask: Tensor, *, published: bool) -> None:
        super().__init__()
        self.published = published
        columns = schema.columns()

        def of_kind(kind: Kind) -> list[Feature]:
            return [feature for feature in schema.features if feature.kind == kind]

        measured = of_kind("numeric") + of_kind("date")
        self.measured = _indices([columns[feature.name][0] for feature in measured])
        raw = sample[mask][:, self.measured]
        self.fill = torch.tensor(
            [f.summary.median if f.summary else 0 for f in measured], dtype=raw.dtype
        )
        flagged = [at for at, f in enumerate(measured) if f.optional and raw[:, at].isnan().any()]
        self.flagged = _indices(flagged)
        raw = self._filled(raw)

        # Scalars: the alternative's own, then the context's, then the monotone ones.
        unit = dict(zip(measured, torch.eye(len(measured), dtype=raw.dtype), strict=True))
        monotone = [] if published else [feature for feature in measured if feature.monotone]
        scalars = [
            (f.name, unit[f], f in schema.alternatives)
            for f in of_kind("numeric")
            if f not in monotone
        ] + [
            (f"{b.name} - {a.name}", unit[b] - unit[a], a in schema.alternatives)
            for a, b in combinations(of_kind("date"), 2)
        ]
        scalars.sort(key=lambda scalar: not scalar[2])
        self.own, self.plain = sum(own for _, _, own in scalars), len(scalars)
        self.mix = _columns([mix for _, mix, _ in scalars] + [unit[f] for f in monotone], raw)
        self.scaler = Scaler(raw @ self.mix, published=published)
        self.is_price = torch.tensor([f.name == schema.price for f in monotone], dtype=torch.bool)
        self.direction = raw.new_tensor([1 if f.monotone == "increasing" else -1 for f in monotone])

        waves = [
            (f"{f.name} {wave}({period:g})", unit[f] * 2 * math.pi / period, phase)
            for at, f in enumerate(measured)
            for period in _periods(f, raw[:, at], published=published)
            for wave, phase in (("sin", 0), ("cos", math.pi / 2))
        ]
        self.frequency = _columns([frequency for _, frequency, _ in waves], raw)
        self.phase = raw.new_tensor([phase for _, _, phase in waves])

        self.lists = [columns[feature.name] for feature in of_kind("list")]
        self.categories = _indices([columns[feature.name][0] for feature in of_kind("categorical")])
        ends = np.cumsum([0] + [1 + len(feature.levels) for feature in of_kind("categorical")])
        self.level_count, self.unknown = int(ends[-1]), _indices(ends[:-1].tolist())
        # Of the numbers that both presets have, which come first.
        self.names = (
            [name for name, _, _ in scalars]
            + [f"{measured[at].name} missing" for at in flagged]
            + [name for name, _, _ in waves]
            + [f"{f.name} has {level}" for f in of_kind("list") for level in f.levels]
        )

        mixed = self._filled(sample[..., self.measured]) @ self.mix
        self.splines = Ramps(self.scaler(mixed)[mask][:, : self.own], 4, least_values=5)
        self.trend_splines = Ramps(_standings(self._rising(mixed), mask)[mask], 4, least_values=3)

    def forward(self, matrix: Tensor, mask: Tensor | None = None) -> Features:
        # An empty part is left out, or cut from the input: runtimes stumble over empty operands.
        parts, trends, levels = [], matrix[..., :0], matrix[..., :0].long()
        if self.measured.numel():
            raw = matrix.index_select(-1, self.measured)
            filled = self._filled(raw)
        if self.mix.numel():
            mixed = filled @ self.mix
            z = self.scaler(mixed)
            parts.append(z[..., : self.plain])
        if self.flagged.numel():
            parts.append(raw.index_select(-1, self.flagged).isnan().double())
        if self.phase.numel():
            parts.append((filled @ self.frequency + self.phase).sin())
        parts += [matrix[..., flags.start : flags.stop] for flags in self.lists]
        if self.own and not self.published:
            parts += self._relative(z[..., : self.own], mask)
        if self.direction.numel():
            rising = self._rising(mixed)
            trends = torch.cat([rising, self.trend_splines(_standings(rising, mask))], -1)
        if self.categories.numel():
            levels = matrix.index_select(-1, self.categories).long() + self.unknown
        numbers = torch.cat(parts, -1) if self.names else torch.zeros_like(matrix[..., :1])
        return Features(numbers.float(), levels, trends.float())

    def _filled(self, raw: Tensor) -> Tensor:
        return torch.where(raw.isnan(), self.fill, raw).clamp(-HUGE, HUGE)

    def _relative(self, own: Tensor, mask: Tensor | None) -> list[Tensor]:
        centred = own - set_mean(own, mask)
        spread = (set_mean(centred * centred, mask) + _VARIANCE_FLOOR).sqrt()
        gaps = torch.cat([own - own.amin(-2, keepdim=True), own.amax(-2, keepdim=True) - own], -1)
        return [centred / spread, gaps / (gaps + 1) * 3, self.splines(own)]

    def _rising(self, mixed: Tensor) -> Tensor:
        """The monotone columns, higher where better. The price goes on past the scaler's bounds."""
        z = self.scaler(mixed)[..., self.plain :]
        beyond = self.scaler.unbounded(mixed)[..., self.plain :] - z
        tail = (1 + beyond.clamp(min=0)).log() - (1 - beyond.clamp(max=0)).log()
        return (z + tail * self.is_price) * self.direction


def _standings(rising: Tensor, mask: Tensor | None) -> Tensor:
    """Alone, against the set's median, and against its best: one bad outlier moves neither.

    No z-score is among these: raising one value can raise another's z-score.
    """
    best = rising.amax(-2, keepdim=True)
    return torch.cat([rising, rising - _set_median(rising, mask), rising - best], -1)


def _set_median(values: Tensor, mask: Tensor | None) -> Tensor:
    real = torch.ones_like(values) if mask is None else mask[..., None].expand_as(values).double()
    ordered = (values + (1 - real) * HUGE).sort(-2).values
    last = real.sum(-2, keepdim=True) - 1
    lower, upper = (last / 2).floor().long(), (last / 2).ceil().long()
    return (ordered.gather(-2, lower) + ordered.gather(-2, upper)) / 2


def _periods(feature: Feature, values: Tensor, *, published: bool) -> list[float]:
    """A date counts by its weekday, season and hour: the day itself is out of range next month."""
    if feature.kind == "date":
        return [_WEEK, _WEEK / 2, _YEAR] + [1.0] * bool((values % 1).any())
    return [feature.period, feature.period / 2] if feature.period and not published else []


def _indices(values: list[int]) -> Tensor:
    return torch.tensor(values, dtype=torch.long)


def _columns(vectors: list[Tensor], raw: Tensor) -> Tensor:
    return torch.stack(vectors, 1) if vectors else raw.new_zeros(raw.shape[1], 0)
