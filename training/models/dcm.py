"""The Deep Choice Model (Otsuka and Osogami, 2016): an RBM with its hidden units summed out."""

from dataclasses import replace

from torch import Tensor

from choicerank.training.models.base import Network
from choicerank.training.models.features import set_mean
from choicerank.training.models.layers import Dense
from choicerank.training.models.settings import PUBLISHED, Settings, Shape


def softplus(x: Tensor) -> Tensor:
    """Written out, since ONNX Runtime's own takes one number at a time."""
    return x.relu() + (1 + (-x.abs()).exp()).log()


class DeepChoiceModel(Network):
    """score_i = u_i + Σ_l softplus(T_l·mean(x) + U_l·x_i + c_l)"""

    published_settings = replace(PUBLISHED, width=200)
    searched = (*Network.searched, "width")

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.pooled = Dense(shape.members, self.inputs.width, settings.width)
        self.own = Dense(shape.members, self.inputs.width, settings.width, gain=0.1)

    def base(self, x: Tensor, utility: Tensor, mask: Tensor | None) -> Tensor:
        hidden = softplus(self.pooled(set_mean(x, mask)) + self.own(x))
        # Centred, since a large sum would lose the digits that tell alternatives apart.
        return utility + (hidden - hidden[:, :, :1]).sum(-1)
