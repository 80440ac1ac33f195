"""What each threshold of ``ChainClustering("auto")`` earns, and figures with one family left out.

A row gives the mean AMI of each family with one threshold changed: switched off where that has a
meaning, and else halved or doubled. Name some thresholds to run only their rows. All the rows take
about half an hour on two cores.
"""

import multiprocessing
import sys
import warnings

import chains
import numpy as np
import recordings
from sklearn.metrics import adjusted_mutual_info_score as ami

from margent import ChainClustering
from margent._unsupervised import thresholds

DEFAULTS = {name: value for name, value in vars(thresholds).items() if name.isupper()}
NEVER = 1e9
SHAPES = [
    ("FILTERS_PER_STEP", 128),
    ("ENERGY_WEIGHT", 0),
    ("LEVEL_WEIGHT", 0),
    ("LEVEL_KURTOSIS", 0),
    ("CELLS", 128),
    ("FINE_CELLS", 384),
    ("OVERLAP", 0),
    ("RIDGE", 0.6),
    ("FINE_RIDGE", 0.3),
    ("SWITCH_COST", 2.5),
    ("FINE_SWITCH_COST", 4.5),
    ("JUDGED_SWITCH_COST", 0),
    ("STATE_SHARE", 0.25),
    ("STATE_SHARE", 0.45),
    ("STATE_COST", 0),
    ("PRIOR_CELLS", 0),
    ("CYCLES_PER_RUN", 0),
    ("CYCLE_RISE", 0.5),
    ("RUN_GROWTH", NEVER),
    ("KURTOSIS", NEVER),
    ("LEAST_EVIDENCE", NEVER),
]
LEVELS = [
    ("MOST_STATES", 6),
    ("DRIFT_CORRELATION", NEVER),
    ("PLAIN_CORRELATION", NEVER),
    ("PLAIN_AGREEMENT", NEVER),
    ("STEP_ORDER", 0),
    ("STEP_RUN", 1),
    ("STEP_GAIN", 0),
]


def families():
    found = {name: recordings.family(name) for name in recordings.FAMILIES}
    found["made-up shapes"] = [
        recordings.made_up(kind, n, 15, 2 + n, length)
        for kind in recordings.KINDS
        for n, length in enumerate((100, 100, 300))
    ]
    found["short runs"] = [
        recordings.made_up(kind, n, 10 + 10 * n, 2 + n % 3, 100)
        for kind in recordings.KINDS
        for n in range(4)
    ]
    levels = [chains.family(name, 0, 1, 2500) for name in chains.FAMILIES]
    found["made-up levels"] = [(X[0], y[0]) for X, y in levels] + [recordings.quick_levels(0)]
    found["awkward levels"] = awkward()
    found["one state"] = recordings.stateless(0, 600) + recordings.stateless(1, 2000)
    return found


def awkward():
    """Quick levels under skewed noise, levels under heavy tails, and clusters with no order."""
    rng, (x, y) = np.random.default_rng(0), recordings.quick_levels(0, 30_000)
    heavy, states = chains.family("heavy", 0, 1, 6000)
    clusters = rng.normal(size=(3000, 1)) + 8 * rng.integers(2, size=(3000, 1))
    skewed = x + rng.exponential(0.08, x.shape)
    return [(skewed, y), (heavy[0], states[0]), (clusters, np.zeros(3000, int))]


def score(change, x, y):
    warnings.simplefilter("ignore")
    vars(thresholds).update(DEFAULTS | change)
    labels = np.array(ChainClustering("auto").fit_predict([x])[0])
    return ami(y[y >= 0], labels[y >= 0])


def left_out(rows):
    """For each real family, the figure of the row that is best on the other families alone."""
    table, names = np.array(list(rows.values())), list(families())
    for held in ("tssb", "utsa", "hapt", "mocap86", "ion"):
        hidden = [held, "dealt"] if held == "tssb" else [held]
        others = [j for j, name in enumerate(names) if name not in hidden]
        best = table[:, others].mean(axis=1).argmax()
        figures = ", ".join(f"{name} {table[best, names.index(name)]:.2f}" for name in hidden)
        print(f"without {held}, the best row is {list(rows)[best]}: {figures}")


if __name__ == "__main__":
    changes = [pair for pair in SHAPES + LEVELS if pair[0] in sys.argv or len(sys.argv) == 1]
    data, rows = families(), {}
    print(f"| | {' | '.join(data)} |\n|{'---|' * (len(data) + 1)}")
    with multiprocessing.Pool() as pool:
        for change in [{}, *(dict([pair]) for pair in changes)]:
            title = "".join(f"`{key}` {value:g}" for key, value in change.items()) or "as it is"
            jobs = [
                pool.starmap_async(score, [(change, *pair) for pair in pairs], 1)
                for pairs in data.values()
            ]
            rows[title] = [np.mean(job.get()) for job in jobs]
            print(f"| {title} | {' | '.join(f'{x:.2f}' for x in rows[title])} |", flush=True)
    left_out(rows)
