"""Early stopping."""

from collections.abc import Callable

# Hears of each check: its number and the validation NLL. It may raise to end the fit.
Observer = Callable[[int, float], None]

_LEAST_GAIN = 2e-4  # of the NLL
_LEAST_PATIENCE = 3


class Stopping:
    """Patience grows with the length of the run, since a long run improves slowly."""

    def __init__(self, observer: Observer | None) -> None:
        self.curve: list[float] = []
        self._observer = observer
        self._last_gain = 0

    def is_best(self, nll: float) -> bool:
        best = not self.curve or nll < min(self.curve)
        if self.curve and nll < self.curve[self._last_gain] * (1 - _LEAST_GAIN):
            self._last_gain = len(self.curve)
        self.curve.append(nll)
        if self._observer:
            self._observer(len(self.curve) - 1, nll)
        return best

    @property
    def done(self) -> bool:
        waited = len(self.curve) - 1 - self._last_gain
        return waited >= max(_LEAST_PATIENCE, self._last_gain // 3)
