"""Odd tensors give the plain ones' results, and bad ones an error that says where."""

import math

import pytest
import torch
from listed import MASK, Batch, one_hot
from torch.testing import assert_close

import margent.torch as mt
from margent.torch import _on_device, _rows

pytestmark = pytest.mark.usefixtures("path")

TAGS = ["O", "B-X", "I-X"]
LABELS = torch.arange(MASK.numel()).view(MASK.shape) % 2
LABELLERS = [(mt.decode,), (mt.nbest, 2), (mt.sample, 2), (mt.spans, TAGS)]


def everything(batch, labels=LABELS, **options):
    torch.manual_seed(0)
    losses = batch.call(mt.loss, labels, cost=1, reduction="none", **options)
    probabilities = batch.call(mt.marginals, **options)
    found = [batch.call(*call, **options) for call in LABELLERS]
    spans = [[span[1:] for span in own] for own in found.pop()]
    return (
        losses,
        batch.gradients(losses),
        probabilities,
        batch.gradients(probabilities),
        found,
        spans,
    )


def test_strides_and_types_change_nothing():
    batch = Batch.random()
    wanted = everything(batch)

    def strided(x):
        return torch.stack([x, x], -1).transpose(0, -1).contiguous().transpose(0, -1)[..., 0]

    odd = Batch(*(strided(x.detach()).requires_grad_() for x in batch))
    assert not odd.emissions.is_contiguous()
    for dtype in (torch.int64, torch.int32, torch.uint8):
        found = everything(odd, strided(LABELS.to(dtype)), mask=strided(MASK.to(dtype)))
        assert_close(found, wanted)
    assert_close(everything(batch, mask=MASK.float()), wanted)


def test_the_arguments_are_left_as_they_were():
    batch, labels, mask = Batch.random(), LABELS.clone(), MASK.clone()
    before = [x.detach().clone() for x in (*batch, labels, mask)]
    everything(batch, labels, mask=mask)
    assert_close([*batch, labels, mask], before, rtol=0, atol=0)


def test_nothing_is_made_on_the_default_device():
    """A tensor made without the emissions' device would be on the meta device, and fail."""
    batch, forbidden = Batch.random(300), mt.forbidden_transitions("bio", TAGS)
    scores = (batch.emissions.detach(), torch.vstack(batch[1:]).detach(), MASK)
    wanted = _on_device.expectations(_rows.ChainScores(*scores), LABELS, None, 1.0)
    sets = one_hot(LABELS)
    with torch.device("meta"):
        assert_close(_on_device.expectations(_rows.ChainScores(*scores), LABELS, None, 1.0), wanted)
        assert _on_device.ranked_paths(_rows.ChainScores(*scores), 2)[0].is_cpu
        assert batch.call(mt.loss, sets, cost=1, forbidden=forbidden).is_cpu
        assert batch.call(mt.sample).is_cpu
        assert len(batch.call(mt.spans, TAGS)) == len(MASK)


@pytest.mark.parametrize("junk", [math.nan, math.inf, -math.inf])
def test_what_is_masked_is_never_read(junk):
    batch = Batch.random()
    emissions = batch.emissions.detach().masked_fill(~MASK[..., None], junk).requires_grad_()
    found = everything(batch._replace(emissions=emissions), LABELS.masked_fill(~MASK, 10**9))
    assert_close(found, everything(batch))


@pytest.mark.parametrize("shape", [(0, 4, 3), (2, 0, 3), (2, 4, 3)])
def test_nothing_in_gives_nothing_out(shape):
    batch, mask = Batch.random(shape=shape), torch.zeros(shape[:2], dtype=torch.bool)
    losses, by_loss, probabilities, by_probabilities, (best, (paths, scores), draws), spans = (
        everything(batch, mask.long(), mask=mask)
    )
    assert not any(x.any() for x in (losses, *by_loss, probabilities, *by_probabilities))
    assert [x.shape for x in (best, paths[:, 0], draws[:, 0])] == [shape[:2]] * 3
    assert all((x == -100).all() for x in (best, paths, draws))
    assert (scores.tolist(), spans) == ([[0, -math.inf]] * shape[0], [[]] * shape[0])
    for reduction in ("mean", "token_mean"):
        for labels in (mask.long(), one_hot(mask.long())):
            assert batch.call(mt.loss, labels, mask=mask, cost=1, reduction=reduction) == 0


def test_one_class_and_one_position():
    batch = Batch.random(shape=(2, 1, 1))
    assert abs(batch.call(mt.loss, torch.zeros(2, 1, dtype=torch.int64), mask=None)) < 1e-15
    assert batch.call(mt.nbest, 2, mask=None)[0].tolist() == [[[0], [-100]]] * 2
    assert batch.call(mt.spans, ["a"], mask=None) == [[("a", 0, 1, 1.0)]] * 2


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_narrow_types_are_summed_in_doubles(dtype):
    narrow = Batch.random(3, (2, 600, 3), dtype)
    wide, labels = Batch(*(x.double() for x in narrow)), torch.randint(3, (2, 600))
    found, wanted = (batch.call(mt.loss, labels, mask=None) for batch in (narrow, wide))
    assert (found.dtype, wanted.dtype) == (torch.float32, torch.float64)
    assert_close(found, wanted.float(), rtol=2e-7, atol=0)
    assert_close(narrow.gradients(found), narrow.gradients(wanted))


def test_the_lowest_float_forbids_as_infinity_does():
    batch, closed = Batch.random(dtype=torch.float32), torch.tensor([False, False, True])
    found, wanted = (
        batch._replace(emissions=batch.emissions.masked_fill(closed, low)).call(mt.loss, LABELS)
        for low in (torch.finfo().min, -math.inf)
    )
    assert_close(found, wanted)
    assert_close(batch.gradients(found), batch.gradients(wanted))


@pytest.mark.parametrize("junk", [math.nan, math.inf])
@pytest.mark.parametrize("beta", [1, math.inf])
def test_overflow_gives_nan_in_its_row_so_that_a_gradient_scaler_skips_the_step(junk, beta):
    batch = Batch.random()
    batch.emissions.data[3, 3, 2] = junk
    for labels in (LABELS, one_hot(LABELS)):
        losses = batch.call(mt.loss, labels, beta=beta, reduction="none")
        assert losses.isnan().tolist() == [row == 3 for row in range(6)]
        by_node, *others = batch.gradients(losses)
        assert torch.equal(by_node.isnan().any(2), MASK & losses.isnan()[:, None])
        assert all(x.isnan().any() for x in others)
    assert torch.equal(batch.call(mt.marginals).isnan().any(2), MASK & losses.isnan()[:, None])
    for call in LABELLERS:
        with pytest.raises(ValueError, match=f"row 3, position 3: an emission is {junk}"):
            batch.call(*call)


@pytest.mark.parametrize("name", ["transitions", "start", "end"])
def test_a_parameter_of_nan(name):
    batch = Batch.random()
    getattr(batch, name).data[2] = math.nan
    assert torch.equal(batch.call(mt.loss, LABELS, reduction="none").isnan(), MASK.any(1))
    for call in LABELLERS:
        with pytest.raises(ValueError, match="a transition, start or end score is nan"):
            batch.call(*call)


@pytest.mark.parametrize("beta", [1, math.inf])
@pytest.mark.parametrize(
    ("constraints", "labels", "message"),
    [
        (None, [0, 1, 0, 3, 0], "position 3: a label must be from 0 to 2, or -100 .*; got 3"),
        (None, [0, -1, 0, 0, 0], "position 1: a label must be from 0 to 2, or -100 .*; got -1"),
        ("bio", [1, 2, 1, 2, 0], "position 1: the label 2 is forbidden at the start"),
        ("bio", [0, 0, 1, 2, 0], "position 3: the label 2 is forbidden after the label 0"),
        ([("B-X", None)], [0, 0, 0, 1, -100], "position 3: the label 1 is forbidden at the end"),
    ],
)
def test_bad_labels(constraints, labels, message, beta):
    layer = mt.CRF(TAGS, constraints=constraints, beta=beta)
    given = torch.zeros_like(LABELS)
    given[3] = torch.tensor(labels)
    with pytest.raises(ValueError, match=f"row 3, {message}"):
        layer(Batch.random().emissions, given, MASK)


def test_nothing_left_to_choose():
    batch, forbidden = Batch.random(), mt.forbidden_transitions("bio", TAGS)
    sets = one_hot(torch.zeros_like(LABELS))
    sets[3, 3] = torch.tensor([False, False, True])
    for call in [*LABELLERS, (mt.marginals,)]:
        with pytest.raises(ValueError, match="row 3, position 3: no labelling is left"):
            batch.call(*call, allowed=sets, forbidden=forbidden)
    with pytest.raises(ValueError, match="row 3, position 3: the label sets and the constraints"):
        batch.call(mt.loss, sets, forbidden=forbidden)
    sets[1, 2] = False
    with pytest.raises(ValueError, match="row 1, position 2: the label sets"):
        batch.call(mt.loss, sets)
    batch.emissions.data[2, 4, 0] = -math.inf
    with pytest.raises(ValueError, match="row 2, position 4: the label 0 has an emission of -inf"):
        batch.call(mt.loss, LABELS)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"emissions": torch.zeros(5, 3)}, ValueError, r"\(batch, length, n_classes\); got \(5, 3"),
        ({"emissions": torch.zeros(6, 5, 3).long()}, TypeError, "floating-point.*torch.int64"),
        ({"emissions": [[[0.0]]]}, TypeError, "emissions must be .* got list"),
        ({"transitions": torch.zeros(3, 4)}, ValueError, r"transitions .* \(3, 3\); got \(3, 4\)"),
        ({"transitions": torch.zeros(3, 3, device="meta")}, ValueError, "device .* cpu; got meta"),
        ({"end": torch.zeros(4)}, ValueError, r"end must have shape .* \(3,\); got \(4,\)"),
        ({"labels": LABELS.T}, ValueError, r"labels .* here \(6, 5\); got \(5, 6\)"),
        ({"labels": LABELS.tolist()}, TypeError, "labels must be a tensor"),
        ({"labels": LABELS.float()}, TypeError, "labels must be integers; got torch.float32"),
        ({"labels": MASK}, TypeError, "labels must be integers; got torch.bool"),
        ({"labels": one_hot(LABELS).float()}, TypeError, "label sets must have the type"),
        ({"labels": one_hot(LABELS, 4)}, ValueError, r"label sets .* got \(6, 5, 4\)"),
        ({"mask": MASK[0]}, ValueError, r"mask must have shape \(batch, length\)"),
        ({"mask": ~MASK * -1e4}, ValueError, "row 1, position 3: a mask must hold 0 and 1"),
        ({"forbidden": torch.zeros(3, 3).bool()}, ValueError, r"forbidden .* here \(4, 4\)"),
        ({"forbidden": torch.zeros(4, 4)}, TypeError, "forbidden must have the type torch.bool"),
        ({"beta": 0}, ValueError, "beta must be a number > 0"),
        ({"beta": torch.tensor(1.0)}, TypeError, "beta must be a number"),
        ({"cost": -1}, ValueError, "cost must be a finite number >= 0"),
        ({"cost": {(0, 1): 2}}, TypeError, "only CRF"),
        ({"cost": torch.ones(3, 3)}, ValueError, r"cost\[0, 0\] must be 0; got 1"),
        ({"cost": torch.eye(3) - 1}, ValueError, r"cost\[0, 1\] must be finite and >= 0"),
        ({"cost": torch.zeros(3, 3, requires_grad=True)}, ValueError, "cannot be learnt"),
        ({"reduction": "average"}, ValueError, "reduction must be one of"),
    ],
)
def test_bad_arguments(change, error, message):
    arguments = {"emissions": torch.zeros(6, 5, 3), "transitions": torch.zeros(3, 3)}
    with pytest.raises(error, match=message):
        mt.loss(**arguments | {"labels": LABELS} | change)


def test_questions_without_an_answer():
    batch = Batch.random()
    for call in [(mt.marginals,), (mt.sample,), (mt.log_probability, LABELS)]:
        with pytest.raises(ValueError, match="no probabilities at beta=inf"):
            batch.call(*call, beta=math.inf)
    for function in (mt.nbest, mt.sample):
        with pytest.raises(ValueError, match="n must be at least 1"):
            batch.call(function, 0)
    with pytest.raises(ValueError, match="there are 2 classes, and 3 emissions"):
        batch.call(mt.spans, ["a", "b"])


@pytest.mark.filterwarnings("ignore:.*torch.jit.script:DeprecationWarning")
@pytest.mark.parametrize("call", [(mt.loss, LABELS), (mt.marginals,)])
def test_other_derivatives_are_refused_and_not_taken_as_zero(call):
    batch = Batch.random()
    (first,) = torch.autograd.grad(batch.call(*call).square().sum(), batch[0], create_graph=True)
    with pytest.raises(NotImplementedError, match="only once"):
        first.square().sum().backward()
    plain = Batch(*(x.detach() for x in batch))
    with pytest.raises(RuntimeError, match=r"forward mode|autograd.Function"):
        torch.func.jvp(lambda x: plain._replace(end=x).call(*call), (plain.end,), (plain.start,))
