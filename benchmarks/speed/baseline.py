"""The plain implementation at 2 × 64, fed with the fields of a schema."""

import ctypes

import torch
from torch import Tensor, nn

from benchmarks import plain
from choicerank.service.scoring.release.schema import Feature, Schema

_EMBEDDING = 8
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def keep_freed_memory() -> None:
    """The plain model's large tensors would otherwise be mapped anew for each set, at a cost."""
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
    mallopt(_M_TRIM_THRESHOLD, 2**30)


class PlainModel(nn.Module):
    def __init__(self, schema: Schema, name: str) -> None:
        super().__init__()
        self.name = name
        self.context = _Side(schema, schema.context)
        self.offers = _Side(schema, schema.alternatives)
        inputs = self.context.represent.width + 2 * self.offers.represent.width
        self.f = plain.network(inputs, *((1, nn.ReLU) if name == "pcmc" else (2, nn.Sigmoid)))

    def forward(self, matrix: Tensor) -> Tensor:
        """One set's `[alternative, column]` to its probabilities."""
        given = self.f, self.context(matrix[0]), self.offers(matrix)
        return plain.pcmc(*given) if self.name == "pcmc" else plain.hnet(*given, 1.0)


class _Side(nn.Module):
    def __init__(self, schema: Schema, features: tuple[Feature, ...]) -> None:
        super().__init__()
        columns = schema.columns()
        categories = [each for each in features if each.kind == "categorical"]
        numbers = [
            (at, f.summary) for f in features if f not in categories for at in columns[f.name]
        ]
        self.numbers = torch.tensor([at for at, _ in numbers])
        self.codes = torch.tensor([columns[each.name][0] for each in categories])
        self.represent = plain.Representation(
            torch.tensor([float(of.median) if of else 0.0 for _, of in numbers]),
            torch.tensor([float(of.high - of.low) + 1 if of else 1.0 for _, of in numbers]),
            [1 + len(each.levels) for each in categories],
            _EMBEDDING,
        )

    def forward(self, rows: Tensor) -> Tensor:
        return self.represent(rows[..., self.numbers].float(), rows[..., self.codes].long())
