"""Keeping the states' shares even. Otherwise one state for all has the best margin."""

import math
from typing import NamedTuple

import numpy as np

from margent._inference.lattice import Lattice
from margent._native.types import Floats, Ints

_STEPS, _FIRST_STEP, _DECAY = 250, 0.5, 0.93


class Balance(NamedTuple):
    """Each state's share of ``count`` positions must be within ``slack`` of an even one."""

    count: int  # type: ignore[assignment]
    n_states: int
    slack: float
    least_share: float = 0.0  # A floor that holds whatever the slack.

    @property
    def sizes(self) -> tuple[int, int]:
        even, leeway = self.count / self.n_states, self.slack * self.count + 1e-9
        least = math.ceil(max(even - leeway, self.least_share * self.count))
        return least, math.floor(even + leeway)

    @property
    def least_slack(self) -> float:
        """The slack that the most even labelling needs."""
        even = self.count / self.n_states
        return max(math.ceil(even) - even, even - math.floor(even)) / self.count

    def excess(self, labels: Ints) -> Ints:
        """Return by how many positions each state is too large, or if negative too small."""
        sizes = np.bincount(labels, minlength=self.n_states)
        return np.asarray(sizes - sizes.clip(*self.sizes))


def balanced_viterbi(
    offsets: Ints, scores: Floats, transitions: Floats, balance: Balance
) -> tuple[Ints, Floats]:
    """Shift each state's score until the best labels are balanced. Return them and the shift.

    The shift follows a subgradient of the balance constraints. Ties can make balance impossible,
    and then the result is the nearest that was found.
    """
    lattice, shift = Lattice.of(offsets, scores, transitions), np.zeros(balance.n_states)
    size = _FIRST_STEP * float((scores - scores.mean(axis=1, keepdims=True)).std())
    best = (math.inf, np.empty(0, np.int64), shift)
    for step in range(_STEPS):
        lattice.nodes[:, : len(shift)] = scores + shift
        labels = lattice.best()[0]
        excess = balance.excess(labels)
        if np.abs(excess).sum() < best[0]:
            best = (np.abs(excess).sum(), labels, shift)
        if not excess.any():
            break
        shift = shift - size * _DECAY**step * excess / np.abs(excess).max()
    return best[1:]
