"""Fitting a network by AdamW, with averaged weights and early stopping.

The members of an ensemble step through the same batches, each ignoring the sets of its own fold,
and stop together at the best out-of-fold NLL.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.fit.batches import Batch, Batches
from choicerank.training.fit.linear import Start
from choicerank.training.fit.problem import Fitted, Problem
from choicerank.training.fit.stopping import Observer, Stopping
from choicerank.training.models.base import ChoiceModel
from choicerank.training.models.layers import masked
from choicerank.training.objective import Objective

_STEPS_A_CHECK = (20, 400)  # an epoch's, within these bounds
_LUCK = 2.0  # of log-likelihood: the best of many checks can beat the logit by this much by chance
_AVERAGING = 6  # the served weights average about the last sixth of the steps


class _Scores(nn.Module):
    """All that has a gradient, as the one module that several processes keep in step."""

    def __init__(self, model: ChoiceModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch) -> Tensor:
        return masked(batch.scores(self.model), batch.mask)


class Descent:
    """`learns[member, set]` says which sets each member is fitted to."""

    def __init__(
        self,
        model: ChoiceModel,
        batches: Batches,
        learns: Array,
        *,
        ridge: float,
        seed: int,
        alone: bool = False,
    ) -> None:
        self.model, self.batches = model.train(), batches
        self.average = deepcopy(model).eval()
        self.steps = 0
        # Once it has freed a block this large, glibc reuses smaller ones instead of mapping anew.
        np.empty(30 * 2**20, np.uint8)
        self._device = model.linear.pull.device
        self._learns = learns
        self._places = np.flatnonzero(learns.any(0))
        self._random = np.random.default_rng(seed)
        self._size = model.settings.batch_size or int(np.clip(len(self._places) // 16, 32, 256))
        self.steps_an_epoch = max(1, round(len(self._places) / self._size))
        choices = (learns * batches.objective.by_set(batches.objective.targets)).sum()
        self._choices_a_step = float(choices / len(learns) / self.steps_an_epoch)
        self._ridge = ridge / float(choices / len(learns))
        self._parameters: list[Tensor] = list(model.parameters())
        self._averaged: list[Tensor] = list(self.average.parameters())
        self._scores: Any = _Scores(model)
        self._rank, self._world = 0, 1
        if distributed.is_initialized() and not alone:
            self._rank, self._world = distributed.get_rank(), distributed.get_world_size()
            self._scores = DistributedDataParallel(self._scores, find_unused_parameters=True)
        # The linear part keeps the logit's ridge in place of weight decay.
        others = [p for name, p in model.named_parameters() if not name.startswith("linear.")]
        linear: dict[str, Any] = {"params": model.linear.parameters(), "weight_decay": 0}
        self._optimizer = torch.optim.AdamW(
            [{"params": others}, linear],
            lr=model.settings.learning_rate,
            weight_decay=model.settings.weight_decay,
            fused=True,
        )

    def run(self, steps: int) -> Iterator[float]:
        """Gives each step's NLL."""
        while self.steps < steps:
            epoch = self.batches.shuffled(self._places, self.steps_an_epoch, self._random)
            yield from map(self._step, epoch[: steps - self.steps])

    def _step(self, places: Array) -> float:
        # Too few sets to share out are all taken by every process.
        sharers = self._world if len(places) >= self._world else 1
        passes = list(self.batches.in_order(places[self._rank % sharers :: sharers], self.model))
        self._optimizer.zero_grad()
        nll = 0.0
        for batch in passes:
            waiting = self._world > 1 and batch is not passes[-1]
            with self._scores.no_sync() if waiting else nullcontext():
                nll += self._backward(batch, sharers / self._choices_a_step) / len(self._learns)
        self.steps += 1
        with torch.no_grad():
            for weights in (self.model.linear.numbers, self.model.linear.levels):
                if weights.grad is not None:
                    weights.grad.add_(weights, alpha=self._ridge)
            self._optimizer.step()
            for averaged, latest in zip(self._averaged, self._parameters, strict=True):
                averaged.lerp_(latest, _AVERAGING / (self.steps + _AVERAGING))
        return nll

    def _backward(self, batch: Batch, scale: float) -> float:
        """To the objective, each member's view of each set is one more set."""
        scores = self._scores(batch.to(self._device))
        targets = (self._learns[:, batch.places, None] * batch.targets).ravel() * scale
        objective = Objective(targets, np.arange(0, len(targets) + 1, scores.shape[2]))
        slope = objective.slope(scores.detach().cpu().numpy().ravel())
        scores.backward(torch.from_numpy(slope.gradient).to(scores).view(scores.shape))
        return slope.loss

    def slow_down(self, share: float) -> None:
        """Go on at this share of the first learning rate."""
        for group in self._optimizer.param_groups:
            group["lr"] = share * self.model.settings.learning_rate


def fit_network(
    model: ChoiceModel, problem: Problem, start: Start, observer: Observer | None
) -> Fitted:
    learns = ~problem.folds.held_out
    descent = Descent(model, problem.batches, learns, ridge=start.ridge, seed=problem.seed)
    stopping, train_curve = Stopping(observer), []
    last = model.settings.max_epochs * descent.steps_an_epoch
    every = int(np.clip(descent.steps_an_epoch, *_STEPS_A_CHECK))
    luck = _LUCK / problem.validation.objective.total
    while True:
        scores = problem.out_of_fold(descent.average)
        nll = problem.nll(scores)
        if stopping.is_best(nll) and (not descent.steps or nll < stopping.curve[0] - luck):
            best = Fitted(
                model=deepcopy(descent.average).cpu(), scores=scores, nll=nll, steps=descent.steps
            )
        if stopping.done or descent.steps >= last:
            break
        train_curve.append(float(np.mean(list(descent.run(min(last, descent.steps + every))))))
    best.train_curve, best.validation_curve = train_curve, stopping.curve[1:]
    return best


def refit_network(model: ChoiceModel, problem: Problem, start: Start, steps: int) -> ChoiceModel:
    """On the validation sets too, for as many steps as validation found best."""
    learns = np.ones_like(problem.folds.held_out)
    descent = Descent(model, problem.batches, learns, ridge=start.ridge, seed=problem.seed)
    list(descent.run(steps))
    return descent.average.cpu()
