"""The contract of every structure: its value and marginals are those of enumeration."""

import collections
import itertools

import brute
import numpy as np
import pytest
from compiled import infer_first
from numpy.testing import assert_allclose

from margent._native.simd import padded
from margent._structures.bag import Bag
from margent._structures.centred_chain import CentredChain
from margent._structures.chain import Chain
from margent._structures.graph_plan import plan_graphs
from margent._structures.independent import Independent
from margent._structures.listed_chain import ListedChain
from margent._structures.segments import Segments

BETAS = [0.01, 1.0, 7.0, 1e4, np.inf]


def chain(length, n_states):
    """The structure, and for each labelling the potentials that it collects."""
    width = padded(n_states)
    cells = [
        [t * width + k for t, k in enumerate(path)]
        + [(length + a) * width + b for a, b in itertools.pairwise(path)]
        for path in brute.paths(length, n_states)
    ]
    return Chain(np.array([0, length]), n_states), np.array(cells)


def varying(length, n_states):
    structure, cells = chain(length, n_states)
    own = cells[:, length:] + np.arange(1, length) * n_states * padded(n_states)
    return structure._replace(varying=True), np.hstack([cells, own])


def listed(length, n_states):
    """A third of the transitions are listed. The rest collect the spare cell after them."""
    pairs = np.argwhere(np.ones((n_states, n_states)))[::-3].astype(np.uint32, order="C")
    places = np.full((n_states, n_states), len(pairs))
    places[tuple(pairs.T)] = range(len(pairs))
    paths, width = brute.paths(length, n_states), padded(n_states)
    steps = length * width + places[paths[:, :-1], paths[:, 1:]]
    cells = np.hstack([paths + np.arange(length) * width, steps])
    return ListedChain.of(Chain(np.array([0, length]), n_states), pairs), cells


def centred(length, n_states, weight):
    """It collects the plain chain's cells, but from a centred table: see `acting`."""
    structure, cells = chain(length, n_states)
    return CentredChain(structure, weight), cells


def graph(edges, n_states):
    edges = np.array(edges).reshape(-1, 2)
    length, width = edges.max() + 2, padded(n_states)  # The last node is isolated.
    paths = brute.paths(length, n_states)
    rows = length + np.arange(len(edges)) * n_states + paths[:, edges[:, 0]]
    cells = np.hstack([paths + np.arange(length) * width, rows * width + paths[:, edges[:, 1]]])
    return plan_graphs(
        np.array([0, length]), np.array([0, len(edges)]), edges, n_states, "exact"
    ), cells


def independent(length, n_states):
    cells = brute.paths(length, n_states) + np.arange(length) * padded(n_states)
    return Independent(np.array([0, length]), n_states), cells


def bag(size, positive):
    states = brute.paths(size, 2)
    labels = np.where((states == positive).any(axis=1), positive, 1 - positive)
    cells = np.column_stack([states, labels]) + np.arange(size + 1) * padded(2)
    return Bag(np.array([0, size + 1]), positive), cells


def segments(length, n_labels, reach):
    """Each labelling's cells come with the factor of each, as a dict."""
    scales = np.linspace(0.3, 1, n_labels + 1)[::-1]
    structure = Segments.of(np.array([0, length]), scales, reach)
    k, width, lanes = n_labels, padded(structure.n_states), padded(n_labels + 1)
    labellings = []
    for pieces in brute.segmentations(length, n_labels):
        cells = collections.Counter()
        for (_, _, a), (_, _, b) in itertools.pairwise(pieces):
            cells[length * width + a * lanes + b] += 1
        for start, stop, label in pieces:
            if stop - start == 1:
                cells[start * width + 3 * k + (0 if label == k else 1 + label)] = (
                    scales[k] if label == k else 1
                )
                continue
            inner = min(stop - start - 2, reach)
            cells[start * width + label] = cells[(stop - 1) * width + k + label] = 1
            cells[length * width + (k + 1 + structure.buckets[inner]) * lanes + label] += 1
            for t in range(start + 1, stop - 1):
                cells[t * width + 2 * k + label] = scales[label]
        labellings.append(cells)
    return structure, labellings


def used(cells):
    """Every cell that some labelling collects."""
    return np.unique([cell for row in cells for cell in row])


def counted(cells, size):
    """For each labelling, how much of each cell it collects."""
    rows = [collections.Counter(row) for row in cells]
    return np.array([np.bincount([*row], [*row.values()], size) for row in rows])


CASES = [
    *((chain, *shape) for shape in [(1, 1), (1, 4), (3, 1), (6, 2), (4, 3), (3, 9), (2, 41)]),
    *((varying, *shape) for shape in [(1, 2), (4, 3), (3, 9)]),
    *((listed, *shape) for shape in [(1, 2), (5, 3), (3, 9)]),
    *((centred, *shape) for shape in [(1, 2, 1.0), (3, 1, 1.0), (4, 3, 0.3), (3, 9, 2.5)]),
    (graph, (0, 1, 1, 0), 9),
    (graph, (0, 1, 1, 2, 2, 0, 3, 2), 3),
    (graph, (0, 1, 2, 0, 0, 3, 1, 2, 3, 1, 2, 3, 4, 5, 5, 4), 2),
    (graph, (0, 1, 1, 2, 2, 0), 1),
    *((independent, *shape) for shape in [(1, 1), (1, 2), (1, 19), (3, 3)]),
    *((bag, *shape) for shape in [(1, 1), (2, 0), (6, 1)]),
    *((segments, *shape) for shape in [(1, 1, 1), (7, 1, 1), (7, 1, 3), (5, 2, 2), (4, 3, 9)]),
    *((segments, *shape) for shape in [(3, 7, 1), (3, 8, 1), (2, 17, 1)]),
]
DRAWS = {
    "ordinary": lambda rng, n: rng.normal(size=n),
    "equal": lambda rng, n: np.zeros(n),
    "tied": lambda rng, n: rng.integers(2, size=n) * 1.0,
    "underflowing": lambda rng, n: rng.normal(size=n) * 400,
    "huge": lambda rng, n: rng.normal(size=n) * 1e9,
    "forbidden": lambda rng, n: np.where(rng.random(n) < 0.3, -np.inf, rng.normal(size=n)),
    "forbidden and large": lambda rng, n: np.where(
        rng.random(n) < 0.3, -np.inf, rng.normal(size=n) * 300
    ),
}


def spare(structure):
    """The cells that must be zero, and that get no marginal."""
    if not isinstance(structure, ListedChain):
        return slice(0)
    return slice(structure.offsets[1] * padded(structure.n_states) + len(structure.cells), None)


def table(structure):
    """The cells of a centred chain's transitions."""
    width, states = padded(structure.n_states), np.arange(structure.n_states)
    return (structure.offsets[1] + states[:, None]) * width + states


def acting(structure, vector):
    """The potentials as labellings collect them. Being symmetric, it also maps their counts."""
    vector = vector.astype(float)
    if isinstance(structure, CentredChain):
        own = vector[table(structure)]
        own = own - own.mean(axis=0) - own.mean(axis=1, keepdims=True) + own.mean()
        vector[table(structure)] = structure.weight * own
    return vector


def solve(structure, cells, values, beta):
    size = structure.sizes()[0]
    potentials, marginals = np.zeros(size), np.full(size, np.nan)
    potentials[: structure.offsets[1] * padded(structure.n_states)] = -np.inf
    potentials[used(cells)] = values
    potentials[spare(structure)] = 0.0
    if isinstance(structure, CentredChain):  # A table with a forbidden pair has no centre.
        potentials[table(structure)] = np.nan_to_num(potentials[table(structure)], neginf=0.0)
    work = np.full(structure.work_size(), np.nan)
    return potentials, infer_first(structure, potentials.copy(), beta, marginals, work), marginals


@pytest.mark.parametrize("beta", BETAS)
@pytest.mark.parametrize(
    "draw",
    [pytest.param(draw, marks=[] if draw == "ordinary" else pytest.mark.slow) for draw in DRAWS],
)
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0].__name__}{case[1:]}")
def test_value_and_marginals(case, draw, beta, rng):
    structure, cells = case[0](*case[1:])
    for _ in range(5):
        values = DRAWS[draw](rng, len(used(cells)))
        potentials, value, marginals = solve(structure, cells, values, beta)
        counts = counted(cells, len(potentials))
        scores = (np.where(counts, acting(structure, potentials), 0) * counts).sum(axis=1)
        assert value == pytest.approx(brute.soft_max(scores, beta), rel=1e-11, abs=1e-11)
        if value == -np.inf:
            continue
        counts[:, spare(structure)] = 0
        counts = np.array([acting(structure, row) for row in counts])
        if beta < np.inf:
            # Huge scores carry rounding of their own, which shows where two paths tie.
            slack = 1e-10 + 1e-14 * beta * abs(value)
            assert_allclose(marginals, brute.distribution(scores, beta) @ counts, atol=slack)
        else:
            rounding = 1e-14 if isinstance(structure, CentredChain | Segments) else 0.0
            [chosen] = np.flatnonzero((abs(counts - marginals) <= rounding).all(axis=1))
            assert scores[chosen] == pytest.approx(scores.max(), rel=1e-12)
            assert np.count_nonzero(marginals) <= structure.best_sizes()[0]


@pytest.mark.slow
@pytest.mark.parametrize("beta", BETAS)
@pytest.mark.parametrize("draw", ["ordinary", "equal", "tied", "underflowing", "huge"])
@pytest.mark.parametrize("forest", [((1, 0, 1, 2, 3, 1, 4, 3), 3), ((0, 1, 3, 2), 2), ((2, 0), 9)])
def test_forests_whose_edges_forbid_nothing(forest, draw, beta, rng):
    test_value_and_marginals((graph, *forest), draw, beta, rng)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0].__name__}{case[1:]}")
def test_marginals_are_the_gradient(case, rng):
    structure, cells = case[0](*case[1:])
    values, step = rng.normal(size=(2, len(used(cells))))
    up, down = (solve(structure, cells, values + h * step, 2.0)[1] for h in (1e-6, -1e-6))
    marginals = solve(structure, cells, values, 2.0)[2][used(cells)]
    assert (up - down) / 2e-6 == pytest.approx(marginals @ step, abs=1e-7)


def test_a_centred_chain_tells_the_table_that_acts(rng):
    structure, _ = centred(2, 3, 0.3)
    potentials, cells = rng.normal(size=structure.sizes()[0]), table(structure)
    assert_allclose(structure.acting(potentials[cells]), acting(structure, potentials)[cells])


def test_a_state_that_underflowed_can_win_later():
    structure, cells = chain(3, 2)
    nodes, table = [0, -800, 0, 0, 0, 2000], [0, -np.inf, -np.inf, 0]
    _, value, marginals = solve(structure, cells, nodes + table, 1.0)
    assert value == pytest.approx(1200)
    assert marginals[1] == pytest.approx(1)


@pytest.mark.parametrize("lowest", [-3.0, -6.9, -40.0])
def test_a_listed_chain_keeps_its_precision_under_negative_transitions(lowest, rng):
    structure, cells = listed(3, 9)
    values = rng.normal(size=len(np.unique(cells)))
    # Nearly all the weight is on paths through the listed cells, where the subtraction cancels.
    first = structure.cells[0]
    values[[first[0], 9 + first[1]]], values[27:] = 60, lowest
    potentials, value, _ = solve(structure, cells, values, 1.0)
    assert value == pytest.approx(brute.soft_max(potentials[cells].sum(axis=1), 1.0), abs=1e-11)
