"""One small network that learns to score as the blend does, at a fraction of its cost."""

from torch import Tensor

from choicerank.training.models.base import Network
from choicerank.training.models.layers import Dense, set_mean
from choicerank.training.models.settings import Settings, Shape


class Distilled(Network):
    """h_i = relu(W·x_i), and score_i = u_i + v·relu(U·h_i + T·mean(h))"""

    searched = ()

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        members, width = shape.members, settings.width
        self.own, self.shared = Dense(members, width, width), Dense(members, width, width)
        self.score = Dense(members, width, 1, gain=0.1)

    @classmethod
    def default_settings(cls, shape: Shape) -> Settings:
        return Settings(width=64, embedding=8, learning_rate=6e-3, weight_decay=0.02)

    def base(self, x: Tensor, utility: Tensor, mask: Tensor | None) -> Tensor:
        hidden = x.relu()
        hidden = (self.own(hidden) + self.shared(set_mean(hidden, mask))).relu()
        return utility + self.score(hidden).squeeze(3)
