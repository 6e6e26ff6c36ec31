"""Boosted trees on the shared features, added to a linear utility."""

from choicerank.training.models.base import ChoiceModel
from choicerank.training.models.settings import Settings, Shape


class BoostedTrees(ChoiceModel):
    """score_i = u_i / 2 + the mean of the members' trees"""

    searched = ("learning_rate", "leaves")

    @classmethod
    def default_settings(cls, shape: Shape) -> Settings:
        return Settings(learning_rate=0.1)
