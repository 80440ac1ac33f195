"""Recordings with known states, for the benchmarks and tests: made-up ones and real ones."""

import functools

import datasets
import numpy as np
import pandas as pd
from scipy.signal import lfilter

KINDS = ("tones", "resonances", "spreads", "waveforms")


def runs(rng, changes, k, length):
    """Runs of a half to one and a half times ``length``. The first k have a state each."""
    steps = np.where(np.arange(changes + 1) < k, 1, rng.integers(1, k, changes + 1))
    return np.repeat(steps.cumsum() % k, rng.integers(length // 2, length * 3 // 2, changes + 1))


def made_up(kind, seed, changes=20, k=2, length=300):
    """One column whose states have the same mean; and the states."""
    rng = np.random.default_rng(seed)
    y = runs(rng, changes, k, length)
    noise, periods = rng.normal(size=len(y)), rng.uniform(6, 14) * 1.6 ** np.arange(k)
    if kind == "tones":
        x = np.sin(2 * np.pi * np.cumsum(1 / periods[y])) + 0.3 * noise
    elif kind == "resonances":
        rung = [lfilter([1], [1, -1.9 * np.cos(2 * np.pi / p), 0.9], noise) for p in periods]
        x = np.choose(y, [own / own.std() for own in rung])
    elif kind == "spreads":
        x = noise * 2.5**y
    else:
        phase = np.arange(len(y)) / (2 * periods[0]) % 1
        waves = [phase, np.sin(2 * np.pi * phase), 1.0 * (phase < 0.5), -phase]
        x = np.choose(y, [(own - own.mean()) / own.std() for own in waves]) + 0.2 * noise
    return x[:, None], y


def volatility(seed):
    """300 points whose spread is 1 and 3 by turns, in runs of 15."""
    y = np.arange(300) // 15 % 2
    return np.random.default_rng(seed).normal(0, 1 + 2 * y)[:, None], y


@functools.cache
def tssb():
    """Each series and its states, in the order of their names."""
    rows = np.loadtxt(datasets.DATA / "tssb/series.csv.gz", str, delimiter=",", skiprows=1)
    own = {name: rows[rows[:, 0] == name] for name in np.unique(rows[:, 0]).tolist()}
    return {name: (r[:, 1:2].astype(float), r[:, 2].astype(int)) for name, r in own.items()}


def dealt(x, y):
    """Each run cut in three, and the pieces dealt out in turn, so that the states come back."""
    runs = np.split(np.arange(len(y)), np.flatnonzero(np.diff(y)) + 1)
    order = np.concatenate([np.array_split(run, 3)[turn] for turn in range(3) for run in runs])
    return x[order], y[order]


FAMILIES = ("tssb", "utsa", "hapt", "mocap86", "ion", "dealt")


@functools.cache
def family(name):
    """Each recording of a family, and its states, which are -1 where none is scored."""
    if name == "dealt":
        return [dealt(x, y) for x, y in family("tssb") if y.any()]
    table = pd.read_csv(datasets.DATA / name / "series.csv.gz")
    return [
        (rows.iloc[:, 1:-1].to_numpy(float), rows["state"].fillna(-1).to_numpy(int))
        for _, rows in table.groupby("series")
    ]


def stateless(seed, length):
    """Recordings with one state: noise, drift, drift under noise, and cycles."""
    rng, t = np.random.default_rng(seed), np.arange(length)[:, None]
    noise, steps = rng.normal(size=(2, length, 1))
    cycles = [np.sin(t / 5.3) + 0.1 * noise, t / 47.3 % 1 + 0.03 * noise]
    slow = [steps.cumsum(axis=0), 0.1 * steps.cumsum(axis=0) + noise]
    slow += [lfilter([1], [1, -0.9], steps, axis=0), rng.normal(size=(length, 3)).cumsum(axis=0)]
    return [(x, np.zeros(length, int)) for x in (noise, *slow, *cycles)]


def quick_levels(seed, length=6000):
    """Four levels that switch every few rows, under noise that a low-pass filter has smoothed."""
    rng = np.random.default_rng(seed)
    y = (rng.random((length, 3)) < 0.1).cumsum(axis=0) % 2 @ np.ones(3, int)
    return (y + lfilter([1], [1, -0.4], rng.normal(0, 0.15, length)))[:, None], y
