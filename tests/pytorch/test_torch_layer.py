"""The layer among the rest of PyTorch: saving, autocast, compiling, threads and processes."""

import copy
import io
import math
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from listed import MASK, Batch, one_hot
from torch.testing import assert_close

import margent.torch as mt
from margent.compat import torchcrf

TAGS = ["O", "B-X", "I-X"]
LABELS = (torch.arange(MASK.numel()).view(MASK.shape) % 2).masked_fill(~MASK, -100)
HERE = Path(__file__).parent
# PyTorch's compiler imports parts of PyTorch that it has deprecated.
COMPILING = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")


class Model(torch.nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.linear = torch.nn.Linear(4, 3)
        self.crf = mt.CRF(TAGS, **{"cost": {("O", "B-X"): 0.3}, "constraints": "bio"} | options)
        for parameter in self.crf.parameters():
            torch.nn.init.normal_(parameter)

    def forward(self, x, labels, mask=None):
        return self.crf(self.linear(x), labels, mask)


def gradients(model, loss):
    return loss, torch.autograd.grad(loss, list(model.parameters()))


@pytest.fixture
def x():
    return torch.randn(*MASK.shape, 4)


def test_each_method_is_its_function():
    layer = Model(beta=2.0, cost=1.5, reduction="sum").crf
    emissions, allowed = torch.randn(*MASK.shape, 3), one_hot(LABELS.clamp(min=0)) | one_hot(0)
    batch = Batch(emissions, layer.transitions, layer.start_transitions, layer.end_transitions)
    rules = {"forbidden": mt.forbidden_transitions("bio", TAGS)}
    wanted = batch.call(mt.loss, LABELS, beta=2, cost=1.5, reduction="sum", **rules)
    assert layer(emissions, LABELS) == wanted
    for given, beta in (({}, 2), ({"beta": 0.5}, 0.5)):
        wanted = batch.call(mt.log_probability, LABELS, beta=beta, **rules)
        assert_close(layer.log_probability(emissions, LABELS, **given), wanted)
        options = {"allowed": allowed, "beta": beta, **rules}
        found = layer.marginals(emissions, MASK, allowed=allowed, **given)
        assert_close(found, batch.call(mt.marginals, **options))
        found = layer.spans(emissions, MASK, allowed=allowed, **given)
        assert found == batch.call(mt.spans, TAGS, **options)
        first, second = (torch.Generator().manual_seed(3) for _ in range(2))
        found = layer.sample(emissions, MASK, n=9, allowed=allowed, generator=first, **given)
        assert_close(found, batch.call(mt.sample, 9, generator=second, **options))
    rules["allowed"] = allowed
    assert_close(layer.decode(emissions, MASK, allowed=allowed), batch.call(mt.decode, **rules))
    assert_close(
        layer.nbest(emissions, MASK, n=3, allowed=allowed), batch.call(mt.nbest, 3, **rules)
    )


@pytest.mark.parametrize(
    ("classes", "options", "message"),
    [
        (0, {}, "classes must be at least 1"),
        ("BIO", {}, "classes must be an integer"),
        (["a", "a"], {}, "distinct strings or integers"),
        (10**9, {}, "the limit is 10,000"),
        (3, {"constraints": "bio"}, "needs labels such as O, B-X and I-X"),
        (TAGS, {"cost": {("O", "B-Y"): 1}}, "'B-Y' is not one of the labels"),
        (TAGS, {"cost": torch.ones(2, 2)}, r"here \(3, 3\); got \(2, 2\)"),
        (TAGS, {"cost": torch.ones(3, 3)}, r"cost\[0, 0\] must be 0"),
        (TAGS, {"beta": -1}, "beta must be"),
        (TAGS, {"reduction": None}, "reduction must be one of"),
    ],
)
def test_bad_options(classes, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mt.CRF(classes, **options)


def test_emissions_of_another_width():
    with pytest.raises(ValueError, match=r"\(batch, length, 3\), .* got \(6, 5, 4\)"):
        mt.CRF(3).decode(torch.zeros(6, 5, 4))


@pytest.mark.parametrize("options", [{}, {"beta": math.inf, "cost": 1}])
def test_it_learns_what_only_transitions_can_say(options):
    layer, labels = mt.CRF(3, **options), torch.arange(7)[None] % 3
    optimiser, emissions = torch.optim.SGD(layer.parameters(), 0.5), torch.zeros(1, 7, 3)
    for _ in range(30):
        optimiser.zero_grad()
        layer(emissions, labels).backward()
        optimiser.step()
    assert torch.equal(layer.decode(emissions), labels)
    layer.reset_parameters()
    assert not any(parameter.any() for parameter in layer.parameters())


def test_saving_and_copying(x):
    model, file = Model(beta=2), io.BytesIO()
    torch.save(model.state_dict(), file)
    with torch.device("meta"):
        loaded = Model(beta=2)
    loaded.to_empty(device="cpu").load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    for other in (loaded, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert other(x, LABELS) == model(x, LABELS)
    assert b"margent.torch._" not in pickle.dumps(model.crf)


@pytest.fixture
def stray_memory():
    """In deterministic mode, PyTorch fills empty tensors with NaN."""
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.mark.usefixtures("stray_memory")
@pytest.mark.parametrize("kind", [mt.CRF, torchcrf.CRF])
def test_a_layer_starts_at_zero_when_it_leaves_the_meta_device(kind):
    with torch.device("meta"):
        built = kind(3)
    for parameter in copy.deepcopy(built).double().to_empty(device="cpu").parameters():
        assert type(parameter) is torch.nn.Parameter
        assert parameter.requires_grad
        assert not parameter.any()


@pytest.mark.slow
@pytest.mark.usefixtures("stray_memory")
@pytest.mark.parametrize("kind", [mt.CRF, torchcrf.CRF])
def test_from_pretrained_gives_zeros_or_the_checkpoint_s_values(kind, tmp_path):
    transformers = pytest.importorskip("transformers")

    class Tagger(transformers.BertPreTrainedModel):
        def __init__(self, config):
            super().__init__(config)
            self.bert, self.crf = transformers.BertModel(config), kind(3)
            self.post_init()

    sizes = {"hidden_size": 4, "num_attention_heads": 1, "intermediate_size": 4}
    config = transformers.BertConfig(vocab_size=5, num_hidden_layers=1, **sizes)
    transformers.BertModel(config).save_pretrained(tmp_path / "encoder")
    model = Tagger.from_pretrained(tmp_path / "encoder")
    assert not any(parameter.any() for parameter in model.crf.parameters())
    torch.nn.init.normal_(model.crf.transitions)
    model.save_pretrained(tmp_path / "tagger")
    again = Tagger.from_pretrained(tmp_path / "tagger")
    assert_close(again.crf.state_dict(), model.crf.state_dict())


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
def test_a_traced_layer_can_be_saved(x):
    model, file = Model(beta=2), io.BytesIO()
    torch.jit.save(torch.jit.trace(model, (x, LABELS)), file)
    loaded = torch.jit.load(io.BytesIO(file.getvalue()))
    assert_close(loaded(x[:2, :3], LABELS[:2, :3]), model(x[:2, :3], LABELS[:2, :3]))


def test_a_released_pickle_opens():
    layer = pickle.loads((HERE / "CRF.pickle").read_bytes())
    fresh = mt.CRF(TAGS, beta=2, cost={("O", "B-X"): 0.3}, constraints="bio", reduction="sum")
    fresh.transitions.data += torch.arange(9.0).view(3, 3) / 8
    emissions = torch.randn(*MASK.shape, 3)
    assert layer(emissions, LABELS) == fresh(emissions, LABELS)


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_narrows_the_encoder_alone(x, dtype):
    model = Model()
    with torch.autocast("cpu", dtype):
        emissions = model.linear(x)
        found = gradients(model.crf, model.crf(emissions, LABELS))
        probabilities = gradients(model.crf, model.crf.marginals(emissions, MASK).square().sum())
    assert emissions.dtype == dtype
    wide = emissions.detach().float()
    assert_close(found, gradients(model.crf, model.crf(wide, LABELS)), rtol=0, atol=0)
    assert_close(
        probabilities, gradients(model.crf, model.crf.marginals(wide, MASK).square().sum())
    )


def test_checkpointing_and_inference_mode(x):
    model = Model()
    loss = torch.utils.checkpoint.checkpoint(model, x, LABELS, use_reentrant=False)
    assert_close(gradients(model, loss), gradients(model, model(x, LABELS)))
    with torch.inference_mode():
        assert model(x, LABELS) == loss


def test_any_number_of_threads_gives_the_same_bits(monkeypatch):
    batch, mask = Batch.random(1, (24, 300, 45), torch.float32), torch.rand(24, 300) < 0.8
    labels, found = torch.randint(45, mask.shape), []
    for count in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda count=count: count)
        losses = batch.call(mt.loss, labels, mask=mask, reduction="none")
        found.append((losses, batch.gradients(losses), batch.call(mt.decode, mask=mask)))
    assert_close(*found, rtol=0, atol=0)


@COMPILING
@pytest.mark.slow
@pytest.mark.usefixtures("path")
def test_the_operators_keep_pytorch_s_rules():
    batch, ops = Batch.random(dtype=torch.float32), torch.ops.margent
    scores = (batch.emissions, torch.vstack(batch[1:]).detach().requires_grad_(), MASK)
    plain = [x.detach() for x in scores]
    for operator, arguments in [
        (ops.losses, (*scores, LABELS, None, 1.0)),
        (ops.losses, (*scores, one_hot(LABELS.clamp(min=0)), None, math.inf)),
        (ops.marginals, (*scores, 1.0)),
        (ops.marginals_gradient, (*plain, 1.0, plain[0] + 1)),
        (ops.best_paths, plain),
        (ops.ranked_paths, (*plain, 2)),
        (ops.drawn_paths, (*plain, 1.0, torch.rand(5, 6, 2, dtype=torch.float64))),
        (ops.torchcrf_mask, (torch.ones(5, 6).T, None, 3)),
    ]:
        checks = ("test_schema", "test_autograd_registration", "test_faketensor")
        assert set(torch.library.opcheck(operator, arguments, test_utils=checks).values()) == {
            "SUCCESS"
        }


@COMPILING
@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"beta": math.inf, "cost": 2, "reduction": "token_mean"}])
def test_it_compiles_as_one_graph(options):
    model, peer = Model(**options), torchcrf.CRF(3)

    def run(x, labels):
        emissions, mask = model.linear(x), labels >= 0
        loss = model(x, labels) + model.crf.marginals(emissions, mask, beta=1).square().sum()
        loss = loss - peer(emissions, labels.clamp(min=0))
        found = model.crf.decode(emissions, mask), model.crf.nbest(emissions, mask, n=2)
        return loss, found, model.crf.sample(emissions, mask, n=2, beta=1e6)

    torch.compiler.reset()
    compiled = torch.compile(run, fullgraph=True, dynamic=True, backend="aot_eager")
    for labels in (LABELS, LABELS[:4, :3].clone()):
        x = torch.randn(*labels.shape, 4)
        (loss, *found), (wanted, *others) = compiled(x, labels), run(x, labels)
        assert_close((gradients(model, loss), found), (gradients(model, wanted), others))
    with pytest.raises(ValueError, match="row 0, position 0: the label 2 is forbidden"):
        compiled(x, torch.full_like(labels, 2))


@pytest.mark.slow
def test_data_parallel_wrappers(x, tmp_path):
    model = Model()
    wanted = gradients(model, model(x, LABELS))
    assert torch.nn.DataParallel(model)(x, LABELS) == wanted[0]
    torch.save((model.linear, model.crf, x, LABELS), tmp_path / "job")
    command = [sys.executable, HERE / "one_rank.py", tmp_path]
    ranks = [subprocess.Popen([*command, str(rank)]) for rank in range(2)]
    try:
        assert [rank.wait(120) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    for rank in range(2):
        assert_close(torch.load(tmp_path / f"gradients{rank}"), wanted[1])


@COMPILING
@pytest.mark.slow
def test_the_example_aligns_word_pieces_and_learns(tmp_path, monkeypatch, capsys):
    transformers = pytest.importorskip("transformers")
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "in", "new", "os", "##lo", "##ark"]
    transformers.BertTokenizer({piece: k for k, piece in enumerate(pieces)}).save_pretrained(
        tmp_path
    )
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 1}
    config = transformers.BertConfig(vocab_size=len(pieces), num_hidden_layers=1, **sizes)
    transformers.BertModel(config).save_pretrained(tmp_path)
    text = "in O\nOslo B-X\n\nNew B-X\nNewark I-X\n\x7f O\nin O\n\nNewark B-X\nin O\nOslo B-X\n\n"
    (tmp_path / "data.txt").write_text(text * 5)
    data = str(tmp_path / "data.txt")
    monkeypatch.setattr(sys, "argv", ["", data, data, f"--encoder={tmp_path}", "--epochs=60"])
    runpy.run_path(str(HERE.parents[1] / "examples/pytorch/transformer.py"), run_name="__main__")
    assert capsys.readouterr().out.split()[-1] == "1.000"


def test_bare_letters_are_tags_under_the_bioes_constraints():
    emissions = 9.0 * torch.eye(4)[None]
    found = mt.CRF(list("BMES"), constraints="bioes").spans(emissions)
    assert [span[1:3] for span in found[0]] == [(0, 3), (3, 4)]
    assert len(mt.CRF(list("BMES")).spans(emissions)[0]) == 4
