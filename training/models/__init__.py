"""The models of the default preset: a file and a line here each."""

from choicerank.training.models.base import ChoiceModel
from choicerank.training.models.dcm import DeepChoiceModel
from choicerank.training.models.gbdt import BoostedTrees
from choicerank.training.models.hnet import HNet
from choicerank.training.models.mnl import MultinomialLogit
from choicerank.training.models.pcmc import PCMCNet
from choicerank.training.models.simpleh import SimpleH
from choicerank.training.models.transformer import PointerTransformer

MODELS: dict[str, type[ChoiceModel]] = {
    "mnl": MultinomialLogit,
    "simpleh": SimpleH,
    "pcmc": PCMCNet,
    "hnet": HNet,
    "transformer": PointerTransformer,
    "dcm": DeepChoiceModel,
    "gbdt": BoostedTrees,
}
# These two are made from the others.
BLEND, DISTILLED = "blend", "distilled"
