"""Finding wrong labels, as those that a model which did not train on them doubts most."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from margent._data.checks import check_integer
from margent._data.constraints import forbidden_pairs
from margent._data.public import public
from margent._data.spans import Span
from margent._inference.entities import EntityLattice
from margent._inference.lattice import Lattice
from margent._models.chain import ChainModel
from margent._models.chain_details import runs, span_rules
from margent._models.layers import label_of_states
from margent._native.types import Bools, Ints
from margent._training.chain_options import ChainOptions
from margent._training.chains import ChainData
from margent._training.options import Options, options_of
from margent._training.sequences import Inputs
from margent._training.spans import SpanData, SpanParams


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


P = TypeVar("P", Doubt, Span)


def audit_sequences(inputs: Inputs, chain: ChainOptions, options: Options, cv: int) -> list[Doubt]:
    cv = check_integer("cv", cv, 2)
    if chain.hidden_states > 1:
        raise ValueError("audit compares whole labellings, so it needs hidden_states=1")
    data = ChainData.read(chain, inputs)
    filled = np.flatnonzero(np.diff(data.batch.offsets))
    fold_of = _folds(filled, cv, options)[filled]
    kinds, joins = span_rules(data.classes, data.forbidden)
    gold, doubts = data.labels.targets(data.classes), []
    # A margin is on the scale of its costs, so at beta=inf a beta of 1 will do to rank by.
    beta = options.beta if options.beta < math.inf else 1.0
    for fold in range(cv):
        held_out = filled[fold_of == fold]
        scorer, _ = data.training_set(filled[fold_of != fold]).fit(options)
        batch, nodes = data.batch.take(held_out)
        [lattice] = ChainModel(beta, beta, scorer, data.forbidden).each(
            lambda lattice: lattice, [batch], None
        )
        allowed = gold.allowed[gold.ids[nodes]]
        if kinds is data.classes:
            in_fold = _label_doubts(lattice, allowed, kinds, beta)
        else:
            in_fold = _entity_doubts(lattice, allowed, kinds, joins)
        doubts += [doubt._replace(sample=int(held_out[doubt.sample])) for doubt in in_fold]
    return _by_margin(doubts)


def audit_texts(inputs: Inputs, params: SpanParams, cv: int) -> list[Doubt]:
    """Find doubtful spans, judging the outermost in passages and the rest in given parents."""
    cv, options = check_integer("cv", cv, 2), options_of(params, 1.0)
    data = SpanData.read(inputs, params)
    options, corpus, doubts = options_of(params, data.default_l2), data.corpus, []
    fold_of = _folds(corpus.owners, cv, options)[corpus.owners]
    starts, stops = corpus.characters()
    names, k = [*data.labels, None], len(data.labels)
    kinds = [names[label] for label in label_of_states(k)]
    joins = span_rules(data.classes, forbidden_pairs("bioes", data.classes))[1]
    for fold in range(cv):
        scorer, _ = data.training_set(np.flatnonzero(fold_of != fold)).fit(options)
        model = data.model(scorer, options.beta)
        for layer, states in data.layers_of(np.flatnonzero(fold_of == fold)):
            lattice, allowed = (
                model.lattice(data.batch, layer),
                np.eye(4 * k + 1, dtype=bool)[states],
            )
            owners = corpus.owners[data.passages_of(layer)]
            for doubt in _entity_doubts(lattice, allowed, kinds, joins):
                tokens = layer.tokens[layer.offsets[doubt.sample] : layer.offsets[doubt.sample + 1]]
                parent = None
                if layer.parents is not None:
                    parent = Span(names[layer.parents[doubt.sample]], 0, len(tokens))
                if doubt.suggested == [parent]:
                    continue
                ends = starts[tokens].tolist(), stops[tokens].tolist()
                given, suggested = (
                    [_in_characters(span, *ends) for span in spans]
                    for spans in (doubt.given, doubt.suggested)
                )
                sample = int(owners[doubt.sample])
                moved = _in_characters(doubt, *ends)
                doubts.append(moved._replace(sample=sample, given=given, suggested=suggested))
    return _by_margin(doubts)


def _in_characters(stretch: P, starts: list[int], stops: list[int]) -> P:
    return stretch._replace(start=starts[stretch.start], stop=stops[stretch.stop - 1])


def _folds(groups: Ints, cv: int, options: Options) -> Ints:
    """Assign a random fold to each group that occurs, and -1 to the others."""
    used = np.unique(groups)
    if len(used) < cv:
        raise ValueError(f"{cv} folds need as many samples that are not empty; got {len(used)}")
    fold_of = np.full(used[-1] + 1, -1)
    fold_of[options.settings.rng.permutation(used)] = np.arange(len(used)) % cv
    return fold_of


def _by_margin(doubts: list[Doubt]) -> list[Doubt]:
    return sorted(doubts, key=lambda doubt: (-doubt.margin, doubt.sample, doubt.start))


def _entity_doubts(
    lattice: Lattice | EntityLattice, allowed: Bools, kinds: list[Any], joins: Bools
) -> Iterator[Doubt]:
    """Yield where the best labelling differs from the best that the given labels allow.

    Each doubt is a run of differences, with the whole of each entity that it touches.
    """
    given, best = lattice.restricted(allowed).states(), lattice.states()
    differs, wrong = given != best, ~allowed[np.arange(len(best)), best]
    inside = differs[:-1] & differs[1:] | joins[given[:-1], given[1:]] | joins[best[:-1], best[1:]]
    cuts = np.union1d(lattice.offsets, np.flatnonzero(~inside) + 1)
    for k in np.unique(np.searchsorted(cuts, np.flatnonzero(wrong), "right") - 1).tolist():
        start, stop = int(cuts[k]), int(cuts[k + 1])
        n, first = _sample_of(lattice.offsets, start)
        old, new = (
            [
                Span(x, start - first + a, start - first + b)
                for x, a, b, _ in runs(states, kinds, joins)
            ]
            for states in (given[start:stop], best[start:stop])
        )
        if old != new:
            margin = lattice.score(best, start, stop) - lattice.score(given, start, stop)
            yield Doubt(n, start - first, stop - first, old, new, margin)


def _label_doubts(
    lattice: Lattice, allowed: Bools, labels: list[Any], beta: float
) -> Iterator[Doubt]:
    """Yield the items whose likeliest label, by their marginals, is not allowed."""
    probabilities = np.maximum(lattice.marginals(beta)[0], 1e-300)
    for t in np.flatnonzero(
        ~allowed[np.arange(len(allowed)), probabilities.argmax(axis=1)]
    ).tolist():
        n, first = _sample_of(lattice.offsets, t)
        old, new, position = (
            (probabilities[t] * allowed[t]).argmax(),
            probabilities[t].argmax(),
            t - first,
        )
        given, suggested = ([Span(labels[k], position, position + 1)] for k in (old, new))
        margin = math.log(probabilities[t, new] / probabilities[t, old]) / beta
        yield Doubt(n, position, position + 1, given, suggested, margin)


def _sample_of(offsets: Ints, node: int) -> tuple[int, int]:
    """Return the index of the node's sample, and that sample's first node."""
    n = int(np.searchsorted(offsets, node, "right")) - 1
    return n, int(offsets[n])
