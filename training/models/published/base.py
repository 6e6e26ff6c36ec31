"""What the papers' networks share: they start from random weights, with the thesis's settings."""

from typing import ClassVar

from choicerank.training.models.base import Network
from choicerank.training.models.settings import Settings, Shape

THESIS = Settings(width=64, embedding=8, max_epochs=100)


class PublishedNetwork(Network):
    starts_from_the_logit = False
    paper_settings: ClassVar[Settings] = THESIS

    @classmethod
    def default_settings(cls, shape: Shape) -> Settings:
        return cls.paper_settings
