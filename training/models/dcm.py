"""The Deep Choice Model (Otsuka and Osogami, 2016): an RBM with its hidden units summed out."""

import torch
from torch import Tensor

from choicerank.training.models.base import Network
from choicerank.training.models.layers import set_mean
from choicerank.training.models.settings import Settings, Shape


def softplus(x: Tensor) -> Tensor:
    if torch.compiler.is_exporting():  # ONNX Runtime's own takes one number at a time
        return x.relu() + (1 + (-x.abs()).exp()).log()
    return torch.nn.functional.softplus(x)


class DeepChoiceModel(Network):
    """score_i = u_i + Σ_l softplus(T_l·mean(x) + U_l·x_i + c_l)"""

    searched = (*Network.searched, "width")

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings, torch.tensor([1, 0.1]).repeat_interleave(settings.width))

    def base(self, x: Tensor, utility: Tensor, mask: Tensor | None) -> Tensor:
        for_the_set, own = x.chunk(2, -1)
        hidden = softplus(set_mean(for_the_set, mask) + own)
        # Centred, since a large sum would lose the digits that tell alternatives apart.
        return utility + (hidden - hidden[:, :, :1].detach()).sum(-1)
