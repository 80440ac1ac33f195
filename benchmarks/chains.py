"""Made-up Markov chains with known states, for the unsupervised benchmarks and tests."""

import numpy as np
from scipy.signal import lfilter

FAMILIES = ("gaussian", "cyclic", "correlated", "nuisance", "heavy", "skewed", "two-mode", "drift")


def states(rng, count, length, k=3, stay=0.95, cyclic=False):
    """``(count, length)`` states from a uniform start. A cycle steps on with probability 0.85."""
    moves = rng.random((count, length)) > (0.15 if cyclic else stay)
    steps = moves * (1 if cyclic else rng.integers(1, k, (count, length)))
    steps[:, 0] = rng.integers(k, size=count)
    return steps.cumsum(axis=1) % k


def wander(rng, shape, memory):
    """Autoregressive noise of unit variance, along the second axis."""
    shocks = rng.normal(size=shape)
    shocks[:, 1:] *= np.sqrt(1 - memory**2)
    return lfilter([1], [1, -memory], shocks, axis=1)


def circle(angles):
    return np.stack([np.cos(2 * np.pi * angles), np.sin(2 * np.pi * angles)], axis=-1)


def family(name, seed, count=100, length=100, k=3):
    """Sequences whose states have means on a circle, spoilt in the named way; and the states."""
    rng = np.random.default_rng(seed)
    y = states(rng, count, length, k, cyclic=name == "cyclic")
    shape = (count, length)
    noise = rng.standard_t(2, (*shape, 2)) if name == "heavy" else rng.normal(size=(*shape, 2))
    X = circle(y / k) + noise
    if name == "correlated":
        X = np.dstack([X, rng.normal(size=(*shape, 8))])
        X += rng.normal(size=(*shape, 2)) @ rng.normal(0, 3, (2, 10))
    elif name == "nuisance":
        X = np.dstack([X, rng.choice([-2, 2], (*shape, 4)) + rng.normal(0, 0.5, (*shape, 4))])
    elif name == "skewed":
        X = np.exp(1.5 * X)
    elif name == "two-mode":
        X = 2 * circle(y / (2 * k) + rng.integers(2, size=shape) / 2) + 0.8 * noise
    elif name == "drift":
        X = np.dstack([X, wander(rng, shape, 0.95)])
    return list(X), y


def noisy_bits(seed, stay):
    """The protocol of Xu et al. (2006): ten chains of eight bits, flipped as often as they move."""
    rng = np.random.default_rng(seed)
    y = states(rng, 10, 8, 2, stay)
    return y ^ (rng.random(y.shape) > stay), y
