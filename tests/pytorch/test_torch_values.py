"""The functions against enumeration, finite differences and `ChainTagger`, on both paths."""

import itertools
import math

import brute
import numpy as np
import pytest
import torch
from listed import MASK, Batch, one_hot
from torch.testing import assert_close

import margent.torch as mt
from margent import ChainTagger
from margent.torch import _on_device, _operators

pytestmark = pytest.mark.usefixtures("path")

TAGS = ["O", "B-X", "I-X"]
BIO = mt.forbidden_transitions("bio", TAGS)
ENDS = mt.forbidden_transitions([(None, 0), (1, None), (2, 2)], 3)
RULES = pytest.mark.parametrize("forbidden", [None, BIO, ENDS], ids=["free", "bio", "ends"])
SCALES = pytest.mark.parametrize("scale", [1, 60, 1e4])
COSTS = torch.tensor([[0, 1, 2], [0.5, 0, 0], [3, 1.5, 0]], dtype=torch.float64)
HAMMING = 1 - torch.eye(3, dtype=torch.float64)


def legal_labels(forbidden):
    labels = torch.full(MASK.shape, 77)
    for row, active in enumerate(MASK):
        paths = Batch.random().labellings(row, forbidden)[0]
        labels[row, active] = paths[torch.randint(len(paths), ())]
    return labels


@pytest.mark.slow
@RULES
@SCALES
@pytest.mark.parametrize("sets", [False, True])
@pytest.mark.parametrize(
    ("beta", "cost", "costs"),
    [
        (1, None, 0 * HAMMING),
        (0.01, "hamming", HAMMING),
        (3, 2.5, 2.5 * HAMMING),
        (1e3, COSTS, COSTS),
        (math.inf, COSTS, COSTS),
    ],
)
def test_losses_and_gradients(forbidden, scale, sets, beta, cost, costs):
    batch, labels = Batch.random(scale), legal_labels(forbidden)
    marks = one_hot(labels.clamp(max=2))
    if sets:
        labels = marks = marks | (torch.rand(marks.shape) < 0.4)
    options = {"forbidden": forbidden, "beta": beta, "cost": cost, "reduction": "none"}
    found, wanted = (
        batch.call(mt.loss, labels, **options),
        batch.losses(marks, beta, costs, forbidden),
    )
    assert_close(found, wanted, rtol=1e-11, atol=1e-11 * scale)
    assert_close(batch.gradients(found), batch.gradients(wanted), rtol=0, atol=1e-7)


@RULES
@SCALES
@pytest.mark.parametrize("beta", [0.3, 1, 20])
def test_marginals_and_their_gradients(forbidden, scale, beta):
    batch = Batch.random(scale)
    found = batch.call(mt.marginals, forbidden=forbidden, beta=beta)
    wanted = batch.marginals(beta, forbidden)
    assert_close(found, wanted, rtol=0, atol=1e-10)
    assert_close(batch.gradients(found), batch.gradients(wanted), rtol=0, atol=1e-9)


@pytest.mark.parametrize("sets", [False, True])
def test_finite_differences(sets):
    mask, labels = MASK[2:], legal_labels(BIO)[2:].clamp(max=2)
    labels = one_hot(labels) | (torch.rand(*mask.shape, 3) < 0.4) if sets else labels

    def both(*tensors):
        batch, options = Batch(*tensors), {"mask": mask, "forbidden": BIO, "beta": 1.7}
        losses = batch.call(mt.loss, labels, cost=COSTS, reduction="none", **options)
        return losses, batch.call(mt.marginals, **options)

    assert torch.autograd.gradcheck(both, [*Batch.random(shape=(*mask.shape, 3))], fast_mode=True)


@pytest.mark.parametrize("gap", [100.0, 120.0, 300.0, 800.0, 1e6])
def test_a_state_that_falls_far_behind_may_still_win(gap):
    """Scaled products without a floor lose the second path for good."""
    emissions = torch.zeros(1, 12, 2, dtype=torch.float64)
    emissions[0, :6, 1], emissions[0, 6:, 0] = -gap, -gap - 0.25
    transitions = torch.tensor([[0, -math.inf], [-math.inf, 0]], dtype=torch.float64)
    chance = 1 / (1 + math.exp(-1.5))
    assert mt.marginals(emissions, transitions)[0, :, 1].tolist() == pytest.approx([chance] * 12)
    loss = mt.loss(emissions, transitions, torch.ones(1, 12, dtype=torch.int64))
    assert loss.item() == pytest.approx(-math.log(chance))


@pytest.mark.slow
@RULES
@SCALES
def test_the_best_labellings(forbidden, scale):
    batch = Batch.random(scale)
    best = batch.call(mt.decode, forbidden=forbidden)
    paths, scores = batch.call(mt.nbest, 10, forbidden=forbidden)
    assert torch.equal(best, paths[:, 0])
    assert (paths.transpose(1, 2)[~MASK] == -100).all()
    for row, active in enumerate(MASK):
        every, values = batch.labellings(row, forbidden)
        order = values.argsort(descending=True)[:10]
        assert torch.equal(paths[row, : len(order), active], every[order])
        assert_close(scores[row, : len(order)], values[order])
        assert (paths[row, len(order) :] == -100).all()
        assert (scores[row, len(order) :] == -math.inf).all()


def test_ties_go_to_the_lowest_label_from_the_end():
    batch = Batch(*(x.detach().round() for x in Batch.random(0.6)))
    best = batch.call(mt.decode)
    for row, active in enumerate(MASK):
        every, values = batch.labellings(row)
        tied = every[values == values.max()].flip(1).tolist()
        assert best[row, active].flip(0).tolist() == min(tied)


@pytest.mark.slow
@RULES
def test_draws_have_their_probabilities(forbidden):
    batch, count = Batch.random(), 5000

    def draw():
        generator = torch.Generator().manual_seed(1)
        return batch.call(mt.sample, count, forbidden=forbidden, beta=0.7, generator=generator)

    draws = draw()
    assert torch.equal(draws, draw())
    assert (draws.transpose(1, 2)[~MASK] == -100).all()
    for row, active in enumerate(MASK):
        every, values = batch.labellings(row, forbidden)
        seen, probabilities = (
            (draws[row][:, None, active] == every).all(2).sum(0),
            (0.7 * values).softmax(0),
        )
        assert seen.sum() == count
        assert ((seen - count * probabilities).abs() < 5 * (count * probabilities).sqrt() + 3).all()


def listed_spans(path, classes):
    names, found = [classes[k] for k in path], []
    for t, name in enumerate(names):
        if classes is not TAGS:
            kind, goes_on = name, t and names[t - 1] == name
        else:
            kind, goes_on = name[2:], t and name == "I-X" and names[t - 1] != "O"
        if goes_on:
            found[-1] = (kind, found[-1][1], t + 1)
        elif kind:
            found.append((kind, t, t + 1))
    return found


@pytest.mark.parametrize(
    ("classes", "forbidden"), [(TAGS, None), (TAGS, BIO), (["a", "b", "c"], ENDS)]
)
def test_spans_and_their_confidence(classes, forbidden):
    for batch in (Batch.random() for _ in range(3)):
        found = batch.call(mt.spans, classes, forbidden=forbidden, beta=0.8)
        for row, active in enumerate(MASK):
            every, values = batch.labellings(row, forbidden)
            own, places = [listed_spans(p, classes) for p in every.tolist()], active.nonzero()[:, 0]
            wanted, probabilities = [], (0.8 * values).softmax(0).tolist()
            for span in own[values.argmax()]:
                chance = sum(itertools.compress(probabilities, (span in spans for spans in own)))
                ends = (places[span[1]], places[span[2] - 1] + 1)
                wanted.append((span[0], *ends, pytest.approx(chance)))
            assert found[row] == wanted
    hard = batch.call(mt.spans, classes, forbidden=forbidden, beta=math.inf)
    assert hard == [[(*span[:3], None) for span in spans] for spans in found]


def test_allowed_labels_are_a_condition():
    batch, allowed = Batch.random(), one_hot(legal_labels(None).clamp(max=2))
    allowed[:, ::2] = True
    limited = batch._replace(emissions=batch.emissions.masked_fill(~allowed, -math.inf))
    probabilities = batch.call(mt.marginals, allowed=allowed)
    assert_close(probabilities, limited.marginals(1.0))
    assert not probabilities[~allowed].any()
    for found in (
        batch.call(mt.decode, allowed=allowed)[:, None],
        batch.call(mt.sample, 50, allowed=allowed),
        batch.call(mt.nbest, 2, allowed=allowed)[0],
    ):
        assert allowed.gather(2, found.transpose(1, 2).clamp(min=0))[MASK].all()


def test_a_skipped_position_is_not_an_unknown_one():
    batch, labels = Batch.random(shape=(1, 5, 3)), torch.tensor([[0, 2, -100, 1, 1]])
    kept = labels[0] >= 0
    shorter = batch._replace(emissions=batch.emissions[:, kept])
    skipped = batch.call(mt.loss, labels, mask=None)
    assert_close(skipped, shorter.call(mt.loss, labels[:, kept], mask=None))

    sets = one_hot(labels.clamp(min=0)) | ~kept[:, None]
    filled = [labels.masked_fill(~kept, k) for k in range(3)]
    each = [batch.call(mt.log_probability, y, mask=None, beta=2) for y in filled]
    unknown = batch.call(mt.log_probability, sets, mask=None, beta=2)
    assert_close(unknown, torch.stack(each).logsumexp(0))
    assert batch.call(mt.loss, torch.ones_like(sets), mask=None, cost=1) == 0


def test_reductions():
    batch, labels = Batch.random(), legal_labels(None)
    labels[0, 1] = -100
    rows = batch.call(mt.loss, labels, reduction="none")
    for reduction, divisor in [("sum", 1), ("mean", 6), ("token_mean", 14)]:
        assert_close(batch.call(mt.loss, labels, reduction=reduction), rows.sum() / divisor)


@pytest.mark.parametrize(("beta", "cost"), [(1, None), (2, {("O", "B-X"): 0.5}), (math.inf, 2)])
def test_a_layer_with_a_tagger_s_weights_is_that_tagger(rng, beta, cost):
    X = brute.random_chains(rng, count=12, longest=6)[0]
    X = [x - np.vstack(X).mean(axis=0) for x in X]  # The penalty is that of centred columns.
    y = [[TAGS[k] for k in rng.integers(2, size=len(x))] for x in X]
    y[5][:2] = ["B-X", "I-X"]
    options = {"beta": beta, "cost": cost, "constraints": "bio"}
    tagger = ChainTagger(**options).fit(X, y)
    layer = mt.CRF(list(tagger.classes_), reduction="sum", dtype=torch.float64, **options)
    bias, start, end = map(torch.tensor, tagger.intercept_)
    weights = {"start_transitions": start, "end_transitions": end}
    layer.load_state_dict(weights | {"transitions": torch.tensor(tagger.transitions_)})

    def padded(rows, value):
        tensors = [torch.tensor(row) for row in rows]
        return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=value)

    def numbered(labellings):
        return padded([[layer.classes.index(tag) for tag in tags] for tags in labellings], -100)

    emissions, labels = padded([x @ tagger.coef_.T for x in X], 0) + bias, numbered(y)
    mask, penalty = (
        labels >= 0,
        brute.penalty(tagger, tagger.coef_, *layer.state_dict().values(), bias),
    )
    assert layer(emissions, labels).item() + penalty == pytest.approx(tagger.objective_)
    if beta < math.inf:  # The SVM's optimum has exact ties.
        assert torch.equal(layer.decode(emissions, mask), numbered(tagger.predict(X)))
        soft = {"beta": tagger.prediction_beta_}  # A tagger's probabilities allow for its cost.
        assert_close(layer.marginals(emissions, mask, **soft), padded(tagger.predict_proba(X), 0))
        found = layer.log_probability(emissions, labels, **soft).detach().numpy()
        np.testing.assert_allclose(found, tagger.log_probability(X, y))
        spans = [[(*s[:3], pytest.approx(s[3])) for s in own] for own in tagger.predict_spans(X)]
        assert layer.spans(emissions, mask, **soft) == spans


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1, 30, 1e3])
@pytest.mark.parametrize("beta", [1, math.inf])
def test_long_wide_chains_match_the_kernels(scale, beta, monkeypatch):
    classes = ["O", *(f"{prefix}-{kind}" for prefix in "BIES" for kind in "abcd")]
    batch, mask = Batch.random(scale, (3, 200, 17)), torch.rand(3, 200) < 0.8
    options = {"mask": mask, "forbidden": mt.forbidden_transitions("bioes", classes)}
    labels = Batch.random(1, (3, 200, 17)).call(mt.decode, **options)

    def answers():
        losses = batch.call(mt.loss, labels, beta=beta, cost=1, reduction="none", **options)
        return losses, batch.gradients(losses), batch.call(mt.decode, **options)

    found = answers()
    monkeypatch.setattr(_operators, "USE_KERNELS", not _operators.USE_KERNELS)
    assert_close(found, answers(), rtol=1e-10, atol=1e-9)


def test_ordinary_scores_with_constraints_need_no_logarithms(monkeypatch):
    monkeypatch.delattr(_on_device, "_infer_in_logs")
    batch = Batch.random(5)
    assert_close(batch.call(mt.marginals, forbidden=BIO), batch.marginals(1.0, BIO))


@SCALES
def test_a_device_without_doubles(scale, monkeypatch):
    for module in ("_rows", "_arguments", "_operators", "_functions"):
        monkeypatch.setattr(f"margent.torch.{module}.precision", lambda _: torch.float32)
    monkeypatch.setattr(_operators, "USE_KERNELS", False)
    batch, labels = Batch.random(scale, dtype=torch.float32), legal_labels(BIO)
    wide = Batch(*(x.double() for x in batch))
    found = batch.call(mt.loss, labels, forbidden=BIO, cost=1, reduction="none")
    wanted = wide.losses(one_hot(labels.clamp(max=2)), 1.0, HAMMING, BIO).float()
    assert_close(found, wanted, rtol=1e-5, atol=1e-5 * scale)
    assert_close(batch.gradients(found), batch.gradients(wanted), rtol=0, atol=1e-4)
