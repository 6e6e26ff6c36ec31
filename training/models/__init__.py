"""The models: a file and a line here each. `blend` is made of them."""

from training.models.base import ChoiceModel
from training.models.dcm import DeepChoiceModel
from training.models.gbdt import BoostedTrees
from training.models.hnet import HNet
from training.models.mnl import MultinomialLogit
from training.models.pcmc import PCMCNet
from training.models.simpleh import SimpleH
from training.models.transformer import PointerTransformer

BLEND = "blend"
MODELS: dict[str, type[ChoiceModel]] = {
    "mnl": MultinomialLogit,
    "simpleh": SimpleH,
    "pcmc": PCMCNet,
    "hnet": HNet,
    "transformer": PointerTransformer,
    "dcm": DeepChoiceModel,
    "gbdt": BoostedTrees,
}
