import numpy as np
import pytest
from seqeval import scheme as schemes
from seqeval.metrics import f1_score
from seqeval.metrics.sequence_labeling import get_entities

from margent.metrics import entity_f1, entity_report, token_accuracy


@pytest.mark.parametrize("prefixes", ["BI", "I", "BIES"])
def test_entities_are_counted_as_seqeval_counts_them(prefixes, rng):
    tags = ["O", *(f"{prefix}-{kind}" for prefix in prefixes for kind in ("A", "B-C"))]
    gold, guess = rng.choice(tags, size=(2, 300, 5)).tolist()
    true, found = set(get_entities(gold)), set(get_entities(guess))
    report = entity_report(gold, guess)
    assert (report["gold"], report["found"]) == (len(true), len(found))
    assert report["types"]["B-C"]["correct"] == sum(span[0] == "B-C" for span in true & found)
    assert entity_f1(gold, guess) == pytest.approx(2 * len(true & found) / (len(true) + len(found)))


@pytest.mark.parametrize(
    ("scheme", "prefixes"), [("IOB2", "BI"), ("IOE2", "IE"), ("IOBES", "BIES"), ("BILOU", "BILU")]
)
def test_strict_scores_are_those_of_seqeval(scheme, prefixes, rng):
    tags = ["O", *(f"{prefix}-{kind}" for prefix in prefixes for kind in "AB")]
    gold, noise = rng.choice(tags, size=(2, 400, 5))
    gold, guess = gold.tolist(), np.where(rng.random(gold.shape) < 0.3, noise, gold).tolist()
    expected = f1_score(gold, guess, mode="strict", scheme=getattr(schemes, scheme))
    assert entity_f1(gold, guess, scheme=scheme) == pytest.approx(expected)
    assert entity_f1(gold, guess) != pytest.approx(expected)


def test_tags_that_do_not_belong():
    with pytest.raises(ValueError, match="y_true, sample 0, item 0: the scheme has no tag"):
        entity_f1([["S-X"]], [["B-X"]], scheme="bio")
    assert entity_report([["B-X", "I-"]], [["B-X", "O"]])["recall"] == 0.5


def test_no_entities_score_zero():
    assert entity_f1([["O"]], [["O"]]) == 0


def test_other_labels_are_not_entities():
    with pytest.raises(ValueError, match="y_pred, sample 0, item 1"):
        entity_f1([["O", "O"]], [["O", "NOUN"]])


def test_accuracy():
    gold, guess = [["a", None, {"a", "b"}], ["c"]], [["x", "x", "b"], ["c"]]
    assert token_accuracy(gold, guess) == pytest.approx(2 / 3)
    assert token_accuracy(gold, guess, sample_weight=[1, 2]) == pytest.approx(3 / 4)
    with pytest.raises(ValueError, match="sample 1"):
        token_accuracy(gold, [guess[0], []])
