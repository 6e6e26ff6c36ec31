"""The multinomial logit: the linear part that every other model starts from."""

from choicerank.training.models.base import ChoiceModel
from choicerank.training.models.settings import PUBLISHED


class MultinomialLogit(ChoiceModel):
    published_settings = PUBLISHED
