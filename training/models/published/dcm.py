"""The Deep Choice Model as published: the same formula as ours, with 200 hidden units."""

from dataclasses import replace

from choicerank.training.models.dcm import DeepChoiceModel
from choicerank.training.models.published.base import THESIS, PublishedNetwork


class PublishedDeepChoiceModel(PublishedNetwork, DeepChoiceModel):
    paper_settings = replace(THESIS, width=200)
