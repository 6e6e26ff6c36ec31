"""The multinomial logit: the linear part that every other model starts from."""

from choicerank.training.models.base import ChoiceModel


class MultinomialLogit(ChoiceModel):
    """score_i = u_i"""
