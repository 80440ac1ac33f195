"""Pretrained encoders as features, with tiny models that the tests build."""

import json
import pickle
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import run
from sklearn.base import clone

import margent
from margent import ChainTagger, ChainTaggerCV, Pretrained, SpanTagger
from margent._data.strings import Strings

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
tokenizers = pytest.importorskip("tokenizers")

RNG = random.Random(0)
WORDS = sorted({"".join(RNG.choices("abcdefgh", k=6)) for _ in range(400)})
CITIES = set(RNG.sample(WORDS, 150))


def build(folder, kind):
    """A model whose table knows which words are cities, which their spelling does not show."""
    if kind == "bert":
        pieces = [
            "[PAD]",
            "[UNK]",
            "[CLS]",
            "[SEP]",
            *WORDS,
            *"abcdefgh.",
            *(f"##{c}" for c in "abcdefgh"),
        ]
        cutter = tokenizers.BertWordPieceTokenizer({piece: k for k, piece in enumerate(pieces)})
    else:
        cutter = tokenizers.ByteLevelBPETokenizer()
        cutter.train_from_iterator([" ".join(WORDS)], 500, 1, show_progress=False)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=cutter._tokenizer)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(tokenizer), intermediate_size=16, max_position_embeddings=36, **sizes
    )
    model = transformers.AutoModel.from_config(config)
    if kind == "bert":
        model.get_input_embeddings().weight.data[[pieces.index(city) for city in CITIES], :4] += 0.3
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return build(tmp_path_factory.mktemp("bert"), "bert")


def corpus(words, count=60, seed=0):
    rng = random.Random(seed)
    X = [rng.choices(words, k=6) for _ in range(count)]
    return X, [["B-CITY" if word in CITIES else "O" for word in x] for x in X]


TRAIN, TEST = corpus(WORDS[:150]), corpus(WORDS[150:])


def as_texts(X, y):
    spans = [[(7 * t, 7 * t + 6, "CITY") for t, tag in enumerate(own) if tag != "O"] for own in y]
    return [*map(" ".join, X)], spans


def encoded(option, words):
    stops = np.cumsum([len(word) + 1 for word in words]) - 1
    return option._encoder.encode([" ".join(words)], [stops - [*map(len, words)]], [stops])


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_a_row_is_the_mean_of_its_pieces_after_so_many_layers(kind, tmp_path):
    words, folder = [WORDS[0], "abba", WORDS[1] + "c", "cab"], build(tmp_path, kind)
    pieces = transformers.AutoTokenizer.from_pretrained(folder)(
        " ".join(words), return_tensors="pt"
    )
    model = transformers.AutoModel.from_pretrained(folder)
    output = model(input_ids=pieces["input_ids"], output_hidden_states=True)
    for layers, used in [(1, 1), (None, 2), (4, 4)]:
        states, owners = output.hidden_states[used][0].detach().numpy(), np.array(pieces.word_ids())
        expected = [states[owners == k].mean(axis=0) for k in range(4)]
        np.testing.assert_allclose(encoded(Pretrained(folder, layers), words), expected, atol=1e-5)


@pytest.mark.slow
def test_long_odd_and_empty_samples(bert):
    tagger = ChainTagger(features=Pretrained(bert)).fit(*TRAIN)
    X, y = ([x for own in side for x in own] for side in TEST)
    assert tagger.score([X], [y]) > 0.97
    odd = [[], ["\0"], ["", "\ud800", "a" * 5000, ". " * 300, WORDS[0]], ["[SEP]"]]
    assert [*map(len, tagger.predict(odd))] == [0, 1, 5, 1]
    alone, together = tagger.predict_proba(TEST[0][:1]), tagger.predict_proba([X, TEST[0][0]])
    np.testing.assert_allclose(alone[0], together[1], atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("layers", [None, 0])
def test_it_carries_over_to_unseen_words_and_through_files(layers, bert, tmp_path):
    option = Pretrained(bert, layers)
    chain, spans = ChainTagger(features=["text", option]), SpanTagger(features=["auto", option])
    assert ChainTagger(features="text").fit(*TRAIN).score(*TEST) < 0.7
    for tagger, train, test in [(chain, TRAIN, TEST), (spans, as_texts(*TRAIN), as_texts(*TEST))]:
        assert clone(tagger).fit(*train).score(*test) > 0.95
        tagger.fit(*train).save(tmp_path / "m")
        for again in (margent.load(tmp_path / "m"), pickle.loads(pickle.dumps(tagger))):
            assert again.predict(test[0]) == tagger.predict(test[0])
            assert again.get_params() == tagger.get_params()
        assert set(margent.suggest(tagger, train[0][:5] + test[0][:5], 99)) == {5, 6, 7, 8, 9}


def test_rows_are_singles_and_each_text_is_encoded_once(bert, monkeypatch):
    option = Pretrained(bert)
    encode, counts = option._encoder.encode, []

    def counted(*arguments):
        rows = encode(*arguments)
        counts.extend([len(rows)] * (len(arguments[0]) > 1))
        return rows

    monkeypatch.setattr(option._encoder, "encode", counted)
    tuned = ChainTaggerCV(features=["text", option], betas=[1], l2s=[1, 3]).fit(*TRAIN)
    margent.audit(SpanTagger(features=option), *as_texts(*TRAIN))
    assert counts == [360, 360]
    [batch] = tuned._model.scorer.encoder.batches(TRAIN[0])
    assert batch.dense.dtype == np.float32
    assert np.mean(np.sum(batch.dense**2, axis=1)) == pytest.approx(64, rel=0.01)


def test_a_missing_or_changed_encoder_is_an_error(bert, tmp_path, monkeypatch):
    folder, path = Path(shutil.copytree(bert, tmp_path / "first")), tmp_path / "m"
    tagger = ChainTagger(features=Pretrained(folder)).fit(*TRAIN)
    tagger.save(path)
    model = transformers.AutoModel.from_pretrained(folder)
    model.save_pretrained(moved := folder.rename(tmp_path / "moved"), max_shard_size="20KB")
    (moved / "model.safetensors").unlink(missing_ok=True)
    with pytest.raises(OSError, match=r"first' is not a folder.*pretrained=folder"):
        margent.load(path)
    assert margent.load(path, pretrained=moved).predict(TEST[0]) == tagger.predict(TEST[0])

    config = json.loads((moved / "config.json").read_text())
    (moved / "config.json").write_text(json.dumps(config | {"layer_norm_eps": 0.1}))
    with pytest.raises(ValueError, match="its settings differ"):
        margent.load(path, pretrained=moved)
    model.get_input_embeddings().weight.data[9, 0] += 1e-3
    model.save_pretrained(moved)
    with pytest.raises(ValueError, match="its weights or vocabulary differ"):
        margent.load(path, pretrained=moved)


def test_code_and_pickles_are_never_loaded(bert, tmp_path):
    folder = Path(shutil.copytree(bert, tmp_path / "copy"))
    torch.save(
        transformers.AutoModel.from_pretrained(folder).state_dict(), folder / "pytorch_model.bin"
    )
    (folder / "model.safetensors").unlink()
    with pytest.raises(ValueError, match="safetensors"):
        ChainTagger(features=Pretrained(folder)).fit(*TRAIN)
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(own))
    with pytest.raises(ValueError, match="no code of its own"):
        ChainTagger(features=Pretrained(folder)).fit(*TRAIN)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(ValueError, match="it has 4 layers"):
        ChainTagger(features=Pretrained(bert, 5)).fit(*TRAIN)


def test_static_vectors_are_the_mean_of_the_longest_pieces(bert):
    vectors = Pretrained(bert, 0)._vectors
    rows = dict(zip(vectors.pieces.names(), np.float64(vectors.rows), strict=True))
    found = vectors.look_up(Strings.encode([WORDS[0].upper(), f"{WORDS[1]}ázb", "zz", ""]))
    sums = [rows[f" {WORDS[0]}"], rows[f" {WORDS[1]}"] + rows["a"] + rows["b"]]
    np.testing.assert_allclose(found[:2], [5 / 3 * x / np.linalg.norm(x) for x in sums], atol=1e-5)
    assert not found[2:].any()


@pytest.mark.slow
@pytest.mark.parametrize("spans", [False, True])
def test_a_student_learns_the_teachers_words_and_needs_no_encoder(spans, bert):
    train, test, raw = (as_texts(*x) if spans else x for x in (TRAIN, TEST, corpus(WORDS, 900, 1)))
    teacher = (SpanTagger if spans else ChainTagger)(features=["text", Pretrained(bert)]).fit(
        *train
    )
    student = margent.distil(teacher, iter(raw[0]))
    assert (type(student), student.features) == (type(teacher), "text")
    assert student.score(*test) > 0.95
    assert margent.suggest(student, raw[0][:3], 99)


def test_a_student_is_no_surer_than_its_teacher_expects():
    X = [["to", f"w{n % 5}"] for n in range(500)]
    y = [["O", "B-X" if n % 50 < 35 else "O"] for n in range(500)]
    student = margent.distil(ChainTagger(features="text").fit(X, y), X)
    assert student.predict_spans([["to", "w4"]])[0][0].confidence == pytest.approx(0.7, abs=0.05)


@pytest.mark.slow
def test_the_commands(bert, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, (X, y) in {"train": TRAIN, "test": TEST, "raw": corpus(WORDS, 900, 1)}.items():
        samples = ("".join(map("{} {}\n".format, *own)) for own in zip(X, y, strict=True))
        Path(name).write_text("\n".join(samples))
    shutil.copytree(bert, "encoder")
    run("train train -o slow --pretrained encoder")
    run("train train -o static --pretrained encoder --layers 0")
    assert "change 0 place" in run("audit train --pretrained encoder --layers 1").stderr
    Path("encoder").rename("moved")
    run("distil slow raw -o small --pretrained moved")
    for model in ("slow --pretrained moved", "static", "small"):
        assert json.loads(run(f"eval {model} test --json").stdout)["f1"] > 0.95
    assert "without --pretrained" in run("train train -o x --layers 1", status=1).stderr
    script = """
import sys
sys.modules["torch"] = sys.modules["transformers"] = sys.modules["tokenizers"] = None
from margent._cli.main import main
main()
"""
    line = [sys.executable, "-c", script, "tag"]
    subprocess.run([*line, "static", "test"], check=True, capture_output=True)
    lacking = subprocess.run([*line, "slow", "test"], check=False, capture_output=True, text=True)
    assert "extra 'pretrained'" in lacking.stderr


@pytest.mark.slow
def test_the_real_minilm_knows_cities_that_training_lacks():
    option = Pretrained("sentence-transformers/all-MiniLM-L6-v2")
    try:
        assert (option._encoder.layers, len(option._encoder.revision)) == (3, 40)
    except OSError as error:
        pytest.skip(str(error))
    cities, others = (
        ["paris", "london", "rome", "madrid", "tokyo"],
        ["bread", "music", "tennis", "rain", "books"],
    )
    texts, spans = (
        [f"i like {x}" for x in cities + others],
        [[(7, 7 + len(x), "CITY")] for x in cities],
    )
    tagger = SpanTagger(features=["auto", option]).fit(texts, spans + [[]] * 5)
    found = tagger.predict([f"i like {x}" for x in ("berlin", "vienna", "cheese", "football")])
    assert [*map(len, found)] == [1, 1, 0, 0]


@pytest.mark.slow
def test_rows_in_single_precision_give_a_true_gap_on_the_fast_path(bert, monkeypatch):
    tagger = ChainTagger(features=["text", Pretrained(bert)], tol=1e-4)
    best = clone(tagger).set_params(solver="lbfgs", tol=1e-9).fit(*TRAIN).objective_
    monkeypatch.setattr("margent._solvers.dual_single.FEWEST_NODES", 0)
    tagger.set_params(solver="dual").fit(*TRAIN)
    assert tagger.lower_bound_ <= best <= tagger.objective_ <= 1.0002 * best
