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
from choicerank.training.fit.batches import Batch
from choicerank.training.fit.linear import Start
from choicerank.training.fit.problem import Fitted, Problem
from choicerank.training.fit.stopping import Observer, Stopping
from choicerank.training.models.base import ChoiceModel, masked

_STEPS_A_CHECK = (20, 400)  # an epoch's, within these bounds
_LUCK = 2.0  # of log-likelihood: the best of many checks can beat the logit by this much by chance
_AVERAGING = 6  # the served weights average about the last sixth of the steps


class Likelihood(nn.Module):
    """The log-likelihood of a batch, `[member, set]`."""

    def __init__(self, model: ChoiceModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch) -> Tensor:
        scores = masked(batch.scores(self.model), batch.mask)
        return (scores.log_softmax(-1) * batch.counts).sum(-1)


class Descent:
    """`learns[member, set]` says which sets each member is fitted to."""

    def __init__(self, model: ChoiceModel, problem: Problem, learns: Array, ridge: float) -> None:
        self.model, self.batches = model.train(), problem.batches
        self.average = deepcopy(model).eval()
        self.steps = 0
        # Once it has freed a block this large, glibc reuses smaller ones instead of mapping anew.
        np.empty(30 * 2**20, np.uint8)
        self._device = model.linear.pull.device
        self._learns = torch.from_numpy(learns).to(self._device)
        self._places = np.flatnonzero(learns.any(0))
        self._random = np.random.default_rng(problem.seed)
        self._size = model.settings.batch_size or int(np.clip(len(self._places) // 16, 32, 256))
        self.steps_an_epoch = max(1, round(len(self._places) / self._size))
        choices = (learns * self.batches.weights).sum()
        self._choices_a_step = float(choices / len(learns) / self.steps_an_epoch)
        self._ridge = ridge / float(choices / len(learns))
        self._parameters: list[Tensor] = list(model.parameters())
        self._averaged: list[Tensor] = list(self.average.parameters())
        self._likelihood: Any = Likelihood(model)
        self._rank, self._world = 0, 1
        if distributed.is_initialized():
            self._rank, self._world = distributed.get_rank(), distributed.get_world_size()
            self._likelihood = DistributedDataParallel(
                self._likelihood, find_unused_parameters=True
            )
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
            with self._likelihood.no_sync() if waiting else nullcontext():
                likelihood = (
                    self._likelihood(batch.to(self._device)) * self._learns[:, batch.places]
                )
                loss = likelihood.sum() * (-sharers / self._choices_a_step)
                loss.backward()
            nll += loss.item() / len(self._learns)
        self.steps += 1
        with torch.no_grad():
            for weights in (self.model.linear.numbers, self.model.linear.levels):
                if weights.grad is not None:
                    weights.grad.add_(weights, alpha=self._ridge)
            self._optimizer.step()
            torch._foreach_lerp_(
                self._averaged, self._parameters, _AVERAGING / (self.steps + _AVERAGING)
            )
        return nll


def fit_network(
    model: ChoiceModel, problem: Problem, start: Start, observer: Observer | None
) -> Fitted:
    descent = Descent(model, problem, ~problem.folds.held_out, start.ridge)
    stopping, train_curve = Stopping(observer), []
    last = model.settings.max_epochs * descent.steps_an_epoch
    every = int(np.clip(descent.steps_an_epoch, *_STEPS_A_CHECK))
    luck = _LUCK / problem.validation.counts.sum()
    while True:
        scores = problem.out_of_fold(descent.average)
        nll = problem.validation.nll(scores)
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
    descent = Descent(model, problem, np.ones_like(problem.folds.held_out), start.ridge)
    list(descent.run(steps))
    return descent.average.cpu()
