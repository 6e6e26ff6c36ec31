"""The models as their papers give them, with the thesis's settings for flights."""

from choicerank.training.models.base import ChoiceModel
from choicerank.training.models.mnl import MultinomialLogit
from choicerank.training.models.published.dcm import PublishedDeepChoiceModel
from choicerank.training.models.published.hnet import PublishedHNet, PublishedSimpleH
from choicerank.training.models.published.pcmc import PublishedPCMCNet
from choicerank.training.models.published.transformer import PublishedTransformer

MODELS: dict[str, type[ChoiceModel]] = {
    "mnl": MultinomialLogit,
    "simpleh": PublishedSimpleH,
    "pcmc": PublishedPCMCNet,
    "hnet": PublishedHNet,
    "transformer": PublishedTransformer,
    "dcm": PublishedDeepChoiceModel,
}
