"""Finding wrong labels, as those that a model which did not train on them doubts most."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from margent._data.checks import check_integer
from margent._data.public import public
from margent._data.spans import Span, check_texts
from margent._data.sparse_rows import offsets_of
from margent._features.tokens.words import tokenise
from margent._inference.lattice import Lattice
from margent._models.chain import ChainModel
from margent._models.chain_details import runs, span_rules
from margent._native.types import Bools, Ints
from margent._training.chain_options import ChainOptions
from margent._training.chains import ChainData
from margent._training.options import Options
from margent._training.sequences import Inputs
from margent._training.spans import SpanParams, chain_for, checked_passages, inputs_of


@public
class Doubt(NamedTuple):
    """A place where a model would change the labels.

    Attributes
    ----------
    sample : int
        The number of the sequence or text.
    start, stop : int
        The items or characters in question.
    given, suggested : list of Span
        The entities there, as they are labelled and as the model has them. Either may be empty. If
        the labels are not entity tags, each has one span of one item.
    margin : float
        How much higher the suggestion scores. For a CRF it is the logarithm of the odds.
    """

    sample: int
    start: int
    stop: int
    given: list[Span]
    suggested: list[Span]
    margin: float


def audit_sequences(inputs: Inputs, chain: ChainOptions, options: Options, cv: int) -> list[Doubt]:
    cv = check_integer("cv", cv, 2)
    if chain.hidden_states > 1:
        raise ValueError("audit compares whole labellings, so it needs hidden_states=1")
    data = ChainData.read(chain, inputs)
    return _ranked(data, options, cv, np.arange(data.batch.n_examples))


def audit_texts(inputs: Inputs, params: SpanParams, options: Options, cv: int) -> list[Doubt]:
    cv, texts = check_integer("cv", cv, 2), check_texts(inputs.X)
    passages = checked_passages(inputs._replace(X=texts), params)
    chain, owners = chain_for(passages, params), passages.owners
    found = _ranked(ChainData.read(chain, inputs_of(passages)), options, cv, owners)

    # The passages of all the texts, end to end, have the texts' tokens in order.
    tokens = [tokenise(text, params.tokenizer, n) for n, text in enumerate(texts)]
    starts, stops = (np.concatenate([own[k] for own in tokens]).tolist() for k in (1, 2))
    firsts = offsets_of([len(rows) for rows in passages.tokens]).tolist()
    labels = {str(label): label for label in passages.labels}

    def in_characters(doubt: Doubt) -> Doubt:
        def ends(own: Doubt | Span) -> tuple[int, int]:
            first = firsts[doubt.sample]
            return starts[first + own.start], stops[first + own.stop - 1]

        given, suggested = (
            [Span(labels[span.label], *ends(span)) for span in own]
            for own in (doubt.given, doubt.suggested)
        )
        return Doubt(int(owners[doubt.sample]), *ends(doubt), given, suggested, doubt.margin)

    return [*map(in_characters, found)]


def _ranked(data: ChainData, options: Options, cv: int, groups: Ints) -> list[Doubt]:
    """The samples of one group stay in one fold."""
    used = np.unique(groups[np.diff(data.batch.offsets) > 0])
    if len(used) < cv:
        raise ValueError(f"{cv} folds need as many samples that are not empty; got {len(used)}")
    fold_of = np.full(groups.max() + 1, -1)
    fold_of[options.settings.rng.permutation(used)] = np.arange(len(used)) % cv
    kinds, joins = span_rules(data.classes, data.forbidden)
    gold, found = data.labels.targets(data.classes), []
    # A margin is on the scale of its costs, so at beta=inf a beta of 1 will do to rank by.
    beta = options.beta if options.beta < math.inf else 1.0
    for fold in range(cv):
        held = np.flatnonzero(fold_of[groups] == fold)
        scorer, _ = data.training_set(np.flatnonzero(fold_of[groups] != fold)).fit(options)
        batch, nodes = data.batch.take(held)
        [lattice] = ChainModel(beta, beta, scorer, data.forbidden).each(
            lambda own: own, [batch], None
        )
        allowed = gold.allowed[gold.ids[nodes]]
        if kinds is data.classes:
            own = _label_doubts(lattice, allowed, kinds, beta)
        else:
            own = _entity_doubts(lattice, allowed, kinds, joins)
        found += [doubt._replace(sample=int(held[doubt.sample])) for doubt in own]
    return sorted(found, key=lambda doubt: (-doubt.margin, doubt.sample, doubt.start))


def _entity_doubts(
    lattice: Lattice, allowed: Bools, kinds: list[Any], joins: Bools
) -> Iterator[Doubt]:
    """Where the best labelling differs from the best of those that the given labels allow.

    A place is a run of differences, with the whole of each entity that it touches.
    """
    given, best = lattice.restricted(allowed).states(), lattice.states()
    differs, wrong = given != best, ~allowed[np.arange(len(best)), best]
    inside = differs[:-1] & differs[1:] | joins[given[:-1], given[1:]] | joins[best[:-1], best[1:]]
    cuts = np.union1d(lattice.offsets, np.flatnonzero(~inside) + 1)
    for k in np.unique(np.searchsorted(cuts, np.flatnonzero(wrong), "right") - 1).tolist():
        start, stop = int(cuts[k]), int(cuts[k + 1])
        n, first, end = _sample_of(lattice, start)
        old, new = (
            [
                Span(x, start - first + a, start - first + b)
                for x, a, b, _ in runs(own, kinds, joins)
            ]
            for own in (given[start:stop], best[start:stop])
        )
        if old != new:
            nodes = range(max(start - 1, first), min(stop + 1, end))
            margin = _score(lattice, best, nodes, start, stop) - _score(
                lattice, given, nodes, start, stop
            )
            yield Doubt(n, start - first, stop - first, old, new, margin)


def _score(lattice: Lattice, path: Ints, nodes: range, start: int, stop: int) -> float:
    """That of the path's nodes ``start:stop``, and of its edges between the ``nodes``."""
    edges = (lattice.table_into(t)[path[t - 1], path[t]] for t in nodes[1:])
    return float(lattice.nodes[np.arange(start, stop), path[start:stop]].sum() + sum(edges))


def _label_doubts(
    lattice: Lattice, allowed: Bools, labels: list[Any], beta: float
) -> Iterator[Doubt]:
    """Each item is judged alone, by its marginals."""
    chances = np.maximum(lattice.marginals(beta)[0], 1e-300)
    for t in np.flatnonzero(~allowed[np.arange(len(allowed)), chances.argmax(axis=1)]).tolist():
        n, first, _ = _sample_of(lattice, t)
        old, new, place = (chances[t] * allowed[t]).argmax(), chances[t].argmax(), t - first
        given, suggested = ([Span(labels[k], place, place + 1)] for k in (old, new))
        margin = math.log(chances[t, new] / chances[t, old]) / beta
        yield Doubt(n, place, place + 1, given, suggested, margin)


def _sample_of(lattice: Lattice, node: int) -> tuple[int, int, int]:
    """Its number, its first node, and the node after its last."""
    n = int(np.searchsorted(lattice.offsets, node, "right")) - 1
    return n, int(lattice.offsets[n]), int(lattice.offsets[n + 1])
