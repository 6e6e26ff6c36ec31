"""Fitting one model, other than the logit, in the way that its kind needs."""

import torch

from choicerank.training.fit.boosting import fit_trees, refit_trees
from choicerank.training.fit.descent import fit_network, refit_network
from choicerank.training.fit.linear import Start
from choicerank.training.fit.problem import Fitted, Problem
from choicerank.training.fit.stopping import Observer
from choicerank.training.models.base import ChoiceModel
from choicerank.training.models.gbdt import BoostedTrees
from choicerank.training.models.settings import Settings


class Fitter:
    def __init__(self, problem: Problem, start: Start, device: str) -> None:
        self.problem, self.start, self.device = problem, start, device

    def fit(self, name: str, settings: Settings, observer: Observer | None = None) -> Fitted:
        model = self._new(name, settings)
        if isinstance(model, BoostedTrees):
            return fit_trees(model, self.problem, observer)
        return fit_network(model.to(self.device), self.problem, self.start, observer)

    def refit(self, name: str, fitted: Fitted) -> ChoiceModel:
        """The same fit on training and validation sets together."""
        model = self._new(name, fitted.model.settings)
        if isinstance(model, BoostedTrees):
            return refit_trees(model, self.problem, fitted.steps)
        return refit_network(model.to(self.device), self.problem, self.start, fitted.steps)

    def _new(self, name: str, settings: Settings) -> ChoiceModel:
        torch.manual_seed(self.problem.seed)
        model = self.problem.preset.models[name](self.problem.shape, settings)
        if model.starts_from_the_logit:
            model.linear.load(self.start.weights)
        return model
