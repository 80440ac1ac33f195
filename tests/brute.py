"""Answers by enumeration. Nothing here shares code with margent."""

import itertools

import numpy as np
from scipy.special import logsumexp


def soft_max(scores, beta):
    scores = np.asarray(scores, float)
    top = scores.max()
    if beta == np.inf or top == -np.inf:
        return top
    return top + logsumexp(beta * (scores - top)) / beta


def distribution(scores, beta):
    shares = np.exp(beta * (np.asarray(scores) - np.max(scores)))
    return shares / shares.sum()


def paths(length, n_states):
    return np.array(list(itertools.product(range(n_states), repeat=length)))


def path_scores(tagger, x):
    """Every state path of a dense sample, and its score under the public weights."""
    bias, start, end = tagger.intercept_
    nodes = x @ tagger.coef_.T + bias
    every = paths(len(x), len(bias))
    scores = nodes[np.arange(len(x)), every].sum(axis=1) + start[every[:, 0]] + end[every[:, -1]]
    return every, scores + tagger.transitions_[every[:, :-1], every[:, 1:]].sum(axis=1)


def label_mask(labels, classes):
    """(length, n_classes): which labels each entry allows."""
    sets = [set(classes) if e is None else e if isinstance(e, set) else {e} for e in labels]
    return np.array([[label in chosen for label in classes] for chosen in sets])


def cost_table(cost, classes):
    if isinstance(cost, dict):
        return np.array([[cost.get((a, b), float(a != b)) for b in classes] for a in classes])
    return (1 - np.eye(len(classes))) * (1 if cost == "hamming" else cost or 0)


def penalty(estimator, *weights):
    flat = np.concatenate([np.ravel(part) for part in weights])
    return estimator.l2 / 2 * flat @ flat + estimator.l1 * np.abs(flat).sum()


def centred(estimator, X, y, weights=None, bias=None):
    """The coefficients and intercepts that are penalised: those for the manual's columns."""
    coef, bias = estimator.coef_, estimator.intercept_ if bias is None else bias
    if not estimator.fit_intercept:
        return coef, bias
    weights = np.ones(len(X)) if weights is None else np.array(weights)
    if not getattr(estimator, "class_prior", None):
        weights = weights * [any(entry is not None for entry in np.ravel(own)) for own in y]
    X = [np.atleast_2d(x) for x in X]
    rows, weights = np.vstack(X), weights.repeat([len(x) for x in X])
    ranges = np.ptp(rows[weights > 0], axis=0)
    factors = np.maximum(max(1, 1 / ranges.max()), 1 / (ranges * np.sqrt(len(ranges))))
    return coef / factors, bias + coef @ np.average(rows, 0, weights)


def chain_penalty(tagger, X, y, weights=None, *, from_dicts=False):
    bias, *ends = tagger.intercept_
    own = (tagger.coef_, bias) if from_dicts else centred(tagger, X, y, weights, bias)
    return penalty(tagger, *own, ends, tagger.transitions_)


def chain_objective(tagger, X, y, weights=None, *, from_dicts=False):
    classes, total = list(tagger.classes_), 0.0
    costs, block = cost_table(tagger.cost, classes), len(tagger.transitions_) // len(classes)
    for n, (x, labels) in enumerate(zip(X, y, strict=True)):
        every, scores = path_scores(tagger, x)
        mask, cells = label_mask(labels, classes), (np.arange(len(x)), every // block)
        cost = np.array([costs[row].min(axis=0) for row in mask])[cells].sum(axis=1)
        free = soft_max(scores + cost, tagger.beta)
        loss = free - soft_max(scores[mask[cells].all(axis=1)], tagger.beta)
        total += loss * (1 if weights is None else weights[n])
    return total + chain_penalty(tagger, X, y, weights, from_dicts=from_dicts)


def random_chains(rng, count=14, n_labels=3, n_features=4, longest=4):
    """Dense sequences whose labels depend on their features, with noise."""
    truth = rng.normal(size=(n_features, n_labels))
    X = [rng.normal(size=(1 + n % longest, n_features)) for n in range(count)]
    return X, [(x @ truth + rng.gumbel(size=(len(x), n_labels))).argmax(1).tolist() for x in X]


def segmentations(length, n_labels, start=0):
    """Every way to cut the tokens into ``(start, stop, label)``. Label ``n_labels`` is outside."""
    if start == length:
        yield []
    for stop in range(start + 1, length + 1):
        for label in range(n_labels + (stop == start + 1)):
            for rest in segmentations(length, n_labels, stop):
                yield [(start, stop, label), *rest]
