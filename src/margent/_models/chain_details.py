"""More than the best labelling: runners-up, draws, spans and explanations."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from margent._data.checks import check_integer
from margent._data.constraints import keeps_to_bioes
from margent._data.entity_tags import OUTSIDE, are_entity_tags, parse_tags
from margent._data.spans import Span
from margent._data.sparse_rows import cut
from margent._data.types import Label
from margent._inference.lattice import Lattice
from margent._inference.probability import finite_beta
from margent._models.chain import ChainModel
from margent._models.scorer import Scorer
from margent._native.memory import require_memory
from margent._native.types import Bools, Ints


def nbest(model: ChainModel, X: Any, n: int, allowed: Any) -> list[list[tuple[list[Label], float]]]:
    count, labels = check_integer("n", n), _state_labels(model.scorer)
    return [
        [(labels[path].tolist(), score) for path, score in sweep.best_paths(count)]
        for lattice in _lattices(model, X, allowed)
        for sweep in lattice.sweeps(math.inf)
    ]


def draws(
    model: ChainModel, X: Any, n: int, allowed: Any, rng: np.random.Generator
) -> list[list[list[Label]]]:
    count, labels = check_integer("n", n), _state_labels(model.scorer)
    beta, results = finite_beta(model.prediction_beta), []
    for lattice in _lattices(model, X, allowed):
        size = count * (len(lattice.nodes) + 2 * len(labels))
        require_memory(16 * size, f"{count:,} draws", "Draw fewer at a time.")
        results += [labels[sweep.draw(count, rng)].tolist() for sweep in lattice.sweeps(beta)]
    return results


def spans(model: ChainModel, X: Any, allowed: Any) -> list[list[Span]]:
    kinds, joins = span_rules(model.scorer.classes, model.forbidden)
    block, beta = model.scorer.states_per_label, model.prediction_beta
    members = {kind: np.repeat([k == kind for k in kinds], block) for kind in set(kinds)}
    state_joins, results = joins.repeat(block, 0).repeat(block, 1), []
    for lattice in _lattices(model, X, allowed):
        samples = [
            list(runs(path, kinds, joins)) for path in cut(model.decode(lattice), lattice.offsets)
        ]
        if beta < math.inf:
            marginals = cut(lattice.marginals(beta)[0], lattice.offsets)
            for sample, sweep, rows in zip(samples, lattice.sweeps(beta), marginals, strict=True):
                for k, (kind, start, stop, _) in enumerate(sample):
                    p = sweep.span_probability(rows, start, stop, members[kind], state_joins)
                    sample[k] = Span(kind, start, stop, p)
        results += samples
    return results


def explanations(model: ChainModel, X: Any, allowed: Any) -> list[list[dict[str, Any]]]:
    scorer, results = model.scorer, []
    batches, labels = list(scorer.encoder.batches(X)), _state_labels(scorer)
    bias, start, end = scorer.weights.intercepts.tolist()
    lattices = model.each(lambda lattice: lattice, batches, allowed)
    for batch, lattice in zip(batches, lattices, strict=True):
        path, items = lattice.states().tolist(), []
        for first, stop in itertools.pairwise(batch.offsets.tolist()):
            for t in range(first, stop):
                k = path[t]
                items.append(
                    {
                        "label": labels[k],
                        "features": scorer.contributions(batch, t, k),
                        "intercept": bias[k] + start[k] * (t == first) + end[k] * (t == stop - 1),
                        "transition": float(lattice.table_into(t)[path[t - 1], k])
                        if t > first
                        else 0.0,
                    }
                )
        results += cut(items, batch.offsets)
    return results


def _lattices(model: ChainModel, X: Any, allowed: Any) -> Iterator[Lattice]:
    return model.each(lambda lattice: lattice, model.parts(X), allowed)


def _state_labels(scorer: Scorer) -> Any:
    return np.fromiter(scorer.classes, object).repeat(scorer.states_per_label)


def span_rules(classes: list[Label], forbidden: Bools) -> tuple[list[Any], Bools]:
    """Return each label's kind of span or None, and whether label j continues label i's span."""
    if not are_entity_tags(classes) and not keeps_to_bioes(forbidden, classes):
        return classes, np.eye(len(classes), dtype=bool)
    tags = [tag or OUTSIDE for tag in parse_tags(classes, named=True).values()]
    joins = np.array([[tag.continues(before) for tag in tags] for before in tags])
    return [None if tag.prefix == "O" else tag.kind for tag in tags], joins


def runs(path: Ints, kinds: list[Any], joins: Bools) -> Iterator[Span]:
    """Yield the spans of a path, under the ``kinds`` and ``joins`` of `span_rules`."""
    breaks = np.flatnonzero(~joins[path[:-1], path[1:]]) + 1
    for start, stop in itertools.pairwise([0, *breaks.tolist(), len(path)]):
        if stop > start and kinds[path[start]] is not None:
            yield Span(kinds[path[start]], start, stop, None)
