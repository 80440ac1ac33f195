"""Scores for positions at which some measurements are missing."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import logsumexp

from margent._data.contents import Contents, require
from margent._models.expansion import normal_scores
from margent._native.types import Bools, Floats


class GapModel(NamedTuple):
    """A Gaussian for each state over the columns' normal scores, since it has exact marginals."""

    knots: Floats  # (n_knots, n_columns)
    means: Floats  # (n_states, n_columns)
    factors: Floats  # (n_states, rank, n_columns): the covariance is F'F + diag(noise).
    noise: Floats  # (n_states, n_columns)

    def log_ratios(self, values: Floats, priors: Floats) -> Floats:
        """Compute log p(observed | state) / p(observed), which is 0 if nothing was observed."""
        scores, out = normal_scores(values, self.knots), np.zeros((len(values), len(priors)))
        seen = np.packbits(~np.isnan(values), axis=1)
        patterns = np.unique(seen.view(f"V{seen.shape[1]}").ravel(), return_inverse=True)[1]
        order = np.argsort(patterns, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(patterns[order])) + 1):
            known = ~np.isnan(values[rows[0]])
            if not known.any():
                continue
            for k in range(len(priors)):
                out[rows, k] = self._log_density(k, known, scores[np.ix_(rows, known)])
        return np.asarray(out - logsumexp(out, axis=1, b=priors, keepdims=True))

    def _log_density(self, state: int, known: Bools, scores: Floats) -> Floats:
        # By the Woodbury identity, so that wide data costs no more than its rank.
        root = np.sqrt(self.noise[state, known])
        factor = self.factors[state][:, known] / root
        residuals = (scores - self.means[state, known]) / root
        lower = np.linalg.cholesky(np.eye(len(factor)) + factor @ factor.T)
        explained = solve_triangular(lower, factor @ residuals.T, lower=True, check_finite=False)
        distances = (residuals**2).sum(axis=1) - (explained**2).sum(axis=0)
        return np.asarray(-distances / 2 - np.log(root).sum() - np.log(lower.diagonal()).sum())

    def store(self) -> Contents:
        return Contents({}, {f"gap_{name}": array for name, array in self._asdict().items()})

    @classmethod
    def restore(cls, contents: Contents, n_states: int, width: int) -> "GapModel":
        model = cls(
            contents.array("gap_knots", np.float64, None, width),
            contents.array("gap_means", np.float64, n_states, width),
            contents.array("gap_factors", np.float64, n_states, None, width),
            contents.array("gap_noise", np.float64, n_states, width),
        )
        sized = len(model.knots) and model.factors.shape[1] <= width
        bounded = all(np.abs(array).max(initial=0) < 1e3 for array in model[1:])
        require(
            sized and bounded and (model.noise > 1e-6).all(), "a state's spread is out of range"
        )
        return model
