"""The stand-in beside pytorch-crf."""

import inspect
import io
import pickle

import pytest
import torch
from listed import MASK, Batch, one_hot
from torch.testing import assert_close

import margent.torch as mt
from margent.compat.torchcrf import CRF

Peer = pytest.importorskip("torchcrf").CRF
# The peer's own default mask is of a type that PyTorch has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:where received a uint8")


def pair(*arguments):
    found = []
    for kind in (CRF, Peer):
        torch.manual_seed(5)
        found.append(kind(*arguments))
    return found


def test_it_looks_like_the_peer():
    ours, peer = pair(4, True)
    assert (repr(ours), ours.num_tags, ours.batch_first) == (repr(peer), 4, True)
    assert list(ours.state_dict()) == list(peer.state_dict())
    assert_close(ours.state_dict(), peer.state_dict(), rtol=0, atol=0)
    assert_close(pickle.loads(pickle.dumps(ours)).state_dict(), peer.state_dict())
    for name in ("__init__", "forward", "decode", "reset_parameters"):
        first, second = (inspect.signature(getattr(x, name)).parameters for x in (ours, peer))
        assert [(k, p.default) for k, p in first.items()] == [
            (k, p.default) for k, p in second.items()
        ]


@pytest.mark.slow
@pytest.mark.usefixtures("path")
@pytest.mark.parametrize("scale", [1, 100, 1e5])
@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("dtype", [None, torch.bool, torch.uint8])
def test_a_checkpoint_gives_the_peer_s_answers(scale, batch_first, dtype):
    ours, peer = CRF(9, batch_first).double(), Peer(9, batch_first).double()
    for parameter in peer.parameters():
        torch.nn.init.normal_(parameter, std=scale)
    ours.load_state_dict(peer.state_dict())
    tensors = [scale * torch.randn(4, 12, 9, dtype=torch.float64), torch.randint(9, (4, 12))]
    if dtype:
        tensors.append((torch.arange(12) < torch.tensor([[12], [1], [7], [11]])).to(dtype))
    emissions, tags, *mask = (x if batch_first else x.transpose(0, 1) for x in tensors)
    emissions.requires_grad_()

    def answers(crf):
        values = [crf(emissions, tags, *mask, reduction=x) for x in ("none", "mean", "token_mean")]
        total = crf(emissions, tags, *mask)
        return values, total, torch.autograd.grad(total, [emissions, *crf.parameters()])

    assert_close(answers(ours), answers(peer), rtol=1e-9, atol=1e-8)
    assert ours.decode(emissions, *mask) == peer.decode(emissions, *mask)


def test_single_precision_and_ties():
    ours, peer = pair(5)
    emissions, tags = torch.randn(20, 3, 5), torch.randint(5, (20, 3))
    assert_close(ours(emissions, tags), peer(emissions, tags))
    for crf in (ours, peer):
        for parameter in crf.parameters():
            parameter.data.mul_(10).round_()
    assert ours.decode(emissions.round()) == peer.decode(emissions.round())


EMISSIONS, TAGS = torch.zeros(4, 2, 3), torch.zeros(4, 2, dtype=torch.int64)
LATE = torch.tensor([[1, 0], [1, 1], [1, 1], [1, 1]]).bool()


@pytest.mark.parametrize(
    "call",
    [
        lambda kind: kind(0),
        lambda kind: kind(3)(EMISSIONS[0], TAGS),
        lambda kind: kind(4)(EMISSIONS, TAGS),
        lambda kind: kind(3)(EMISSIONS, TAGS.T),
        lambda kind: kind(3)(EMISSIONS, TAGS, LATE.T),
        lambda kind: kind(3)(EMISSIONS, TAGS, LATE),
        lambda kind: kind(3)(EMISSIONS, TAGS, reduction="foo"),
        lambda kind: kind(3).decode(EMISSIONS[0]),
        lambda kind: kind(4).decode(EMISSIONS),
        lambda kind: kind(3).decode(EMISSIONS, LATE.T),
        lambda kind: kind(3, batch_first=True).decode(EMISSIONS.transpose(0, 1), LATE.T),
    ],
)
def test_it_has_the_peer_s_errors(call):
    with pytest.raises(ValueError, match=r".") as wanted:
        call(Peer)
    with pytest.raises(ValueError, match=r".") as found:
        call(CRF)
    assert str(found.value) == str(wanted.value)


@pytest.mark.parametrize("tag", [3, -100])
def test_a_tag_out_of_range_is_an_index_error_that_says_where(tag):
    tags = TAGS.clone()
    tags[2, 1] = tag
    with pytest.raises(IndexError):
        Peer(3)(EMISSIONS, tags)
    with pytest.raises(IndexError, match=f"row 1, position 2: .* mask is on; got {tag}"):
        CRF(3)(EMISSIONS, tags)


def test_holes_are_skipped_whatever_their_tags(monkeypatch):
    mask = MASK.clone()
    mask[:, 0] = True
    monkeypatch.setattr("listed.MASK", mask)
    crf, tags = CRF(3, batch_first=True).double(), torch.randint(3, mask.shape)
    batch = Batch(Batch.random()[0], crf.transitions, crf.start_transitions, crf.end_transitions)
    found = crf(batch.emissions, tags.masked_fill(~mask, -100), mask.long(), "none")
    assert_close(found, -batch.losses(one_hot(tags), 1.0, torch.zeros(3, 3)))
    parts = batch.emissions.transpose(0, 1), tags.masked_fill(~mask, -100).T, mask.T
    assert_close(crf._compute_score(*parts) - crf._compute_normalizer(*parts[::2]), found)
    listings = (batch.labellings(row) for row in range(len(mask)))
    wanted = [paths[scores.argmax()].tolist() for paths, scores in listings]
    assert crf.decode(batch.emissions, mask) == wanted


def test_the_layer_opens_the_peer_s_checkpoints():
    peer, layer = Peer(3), mt.CRF(3, reduction="sum")
    layer.load_state_dict(peer.state_dict())
    emissions = torch.randn(4, 2, 3)
    assert_close(layer(emissions.transpose(0, 1), TAGS.T), -peer(emissions, TAGS))


def time_major(*lengths):
    steps = max(lengths)
    emissions = torch.randn(steps, len(lengths), 3, dtype=torch.float64, requires_grad=True)
    mask = torch.arange(steps)[:, None] < torch.tensor(lengths)
    return emissions, torch.randint(3, mask.shape), mask


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("lengths", [(6, 1, 4), (1,)])
def test_the_private_methods_give_the_peer_s_answers(batch_first, lengths):
    ours, peer = (crf.double() for crf in pair(3, batch_first))
    emissions, tags, mask = time_major(*lengths)

    def answers(crf):
        values = crf._compute_score(emissions, tags, mask), crf._compute_normalizer(emissions, mask)
        inputs = [emissions, *crf.parameters()]
        return values, [
            torch.autograd.grad(x.sum(), inputs, materialize_grads=True) for x in values
        ]

    assert_close(answers(ours), answers(peer))
    assert ours._viterbi_decode(emissions, mask) == peer._viterbi_decode(emissions, mask)


@pytest.mark.parametrize("name", ["_compute_score", "_compute_normalizer", "_viterbi_decode"])
def test_a_subclass_s_private_methods_are_called(name):
    emissions, tags, mask = time_major(6, 1, 4)

    def answers(base):
        def negated(self, emissions, *rest):
            return getattr(base, name)(self, -emissions, *rest)

        torch.manual_seed(5)
        crf = type("Custom", (base,), {name: negated})(3).double()
        losses = [crf(emissions, tags, mask, x) for x in ("none", "sum", "mean", "token_mean")]
        return losses, crf.decode(emissions, mask)

    assert_close(answers(CRF), answers(Peer))


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("batch_first", [False, True])
def test_a_saved_trace_takes_any_shape_and_needs_no_margent(batch_first):
    ours, peer = (crf.double() for crf in pair(3, batch_first))
    example, other = (
        tuple(x.detach().transpose(0, 1) if batch_first else x for x in time_major(*lengths))
        for lengths in ((4, 2), (7, 1, 5))
    )
    torch.jit.save(torch.jit.trace(ours, example), file := io.BytesIO())
    loaded = torch.jit.load(io.BytesIO(file.getvalue()))
    assert "margent::" not in str(loaded.inlined_graph)
    assert_close(loaded(*other), peer(*other))
