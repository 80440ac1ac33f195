"""SpanTagger on spans of any length and depth, and what a caller can settle or ask."""

import collections
import io
import itertools
import json
import pickle
import random
import textwrap
from pathlib import Path

import brute
import numpy as np
import promises
import pytest
from test_span_tagger import made_up, triples

import margent
from margent import Span, SpanTagger, SpanTaggerCV
from margent._inference.entities import Entities
from margent._models.layers import states_of
from margent._models.nodes import Request
from margent.metrics import span_errors, span_report


def name(rng):
    return "".join(rng.choices("abcdefghik", k=6)).title()


def banks(count, seed=0):
    """A town in a bank in a person; and a town alone. TOWN is nested in most texts."""
    rng, texts, spans = random.Random(seed), [], []
    for n in range(count):
        town = name(rng)
        if n % 3 == 0:
            texts.append(f"Ask the head of the Bank of {town} today.")
            spans.append([(4, 34, "PER"), (20, 34, "ORG"), (28, 34, "TOWN")])
        elif n % 3 == 1:
            texts.append(f"She joined the Bank of {town} last year.")
            spans.append([(15, 29, "ORG"), (23, 29, "TOWN")])
        else:
            texts.append(f"{town} was not there.")
            spans.append([])
    return texts, spans


@pytest.fixture(scope="module")
def nested():
    return SpanTagger().fit(*banks(90))


@pytest.fixture(scope="module")
def flat():
    return SpanTagger().fit(*made_up())


def score_of(tagger, text, pieces):
    """A labelling's score, from the stored weights and the model's definition."""
    model = tagger._model
    [batch] = model.scorer.encoder.batches([model.rules.tokens(text, 0).rows])
    rows, table, k = model.scorer.scores(batch), model.scorer.weights.segments, len(model.labels)
    scales, buckets = model.shape.scales, model.shape.structure(batch.offsets).buckets
    total = sum(table[a[2], b[2]] for a, b in itertools.pairwise(pieces))
    for first, end, label in pieces:
        if label == k or end - first == 1:
            total += (
                scales[k] * rows[first, 3 * k] if label == k else rows[first, 3 * k + 1 + label]
            )
            continue
        total += rows[first, label] + rows[end - 1, k + label]
        total += scales[label] * rows[first + 1 : end - 1, 2 * k + label].sum()
        total += table[k + 1 + buckets[min(end - first - 2, model.shape.reach)], label]
    return total


@pytest.mark.slow
@pytest.mark.parametrize("longest", [3, 6])
def test_confidences_thresholds_and_reasons_agree_with_enumeration(longest):
    texts = ["a b c", "b a", "c c a b", "a a a b c a"]
    spans = [[(0, 3, "X")], [(0, 1, "Y"), (2, 3, "X")], [(0, 5, "X")], [(0, 2 * longest - 1, "Y")]]
    tagger = SpanTagger(cost=0.5, beta=2, l2=20).fit(texts, spans)
    text, every = "a b c a a b", list(brute.segmentations(6, 2))
    scores = np.array([score_of(tagger, text, pieces) for pieces in every])
    exact = collections.Counter()
    for pieces, chance in zip(
        every, brute.distribution(scores, tagger.prediction_beta_), strict=True
    ):
        exact.update({("XY"[k], 2 * a, 2 * b - 1): chance for a, b, k in pieces if k < 2})
    [best] = tagger.predict([text])
    winner = every[scores.argmax()]
    assert triples([best]) == [[(2 * a, 2 * b - 1, "XY"[k]) for a, b, k in winner if k < 2]]
    assert [s.confidence for s in best] == pytest.approx([exact[s[:3]] for s in best])
    sizes = set()
    for threshold in (1e-9, 0.05, 0.15, 1):
        expected = []
        for key in sorted(exact, key=exact.get, reverse=True):
            if exact[key] >= threshold and all(key[2] <= k[1] or k[2] <= key[1] for k in expected):
                expected.append(key)
        [found] = tagger.set_params(threshold=threshold).predict(["", text])[1:]
        assert [s[:3] for s in found] == sorted(expected, key=lambda key: key[1])
        sizes.add(len(found))
    assert len(sizes) > 1

    model = tagger._model
    [batch] = model.scorer.encoder.batches([model.rules.tokens(text, 0).rows])
    lattice = model.potentials(batch, Request(0, None, 1))
    likely = lattice.likely(model.prediction_beta, 1e-30)
    keys = zip(likely.label, 2 * likely.first, 2 * likely.last + 1, strict=True)
    found = dict(zip((("XY"[k], a, b) for k, a, b in keys), likely.confidence, strict=True))
    assert found == pytest.approx(dict(exact))
    whole = Entities(*np.array([[0], [5], [1], [1]]))
    forced = lattice.restricted(np.eye(9, dtype=bool)[states_of(whole, 6, 2)])
    assert forced.best(1.0).confidence == pytest.approx([1])

    [[_, reason]] = tagger.explain([text], [[(0, 1, "X"), (2, 9, "Y")]])
    with_it, without = [(0, 1, 0), (1, 5, 1)], [(0, 1, 0), *((t, t + 1, 2) for t in range(1, 5))]
    both = [score_of(tagger, text, [*pieces, (5, 6, 2)]) for pieces in (with_it, without)]
    assert (reason["span"], reason["score"]) == (Span("Y", 2, 9), pytest.approx(both[0] - both[1]))


def test_the_features_and_the_prior_are_the_whole_score():
    tagger = SpanTagger(fit_intercept=False).fit(["Lima", "far"], [[(0, 4, "CITY")], []])
    [[reason], []] = tagger.explain(["Lima", "far"])
    assert reason["prior"] == pytest.approx(0, abs=1e-12)
    assert reason["features"]["word[0]=Lima"] > 0
    assert tagger.explain(["far"], [[(0, 3, "CITY")]])[0][0]["score"] < 0 < reason["score"]
    with pytest.raises(ValueError, match="'TOWN' is not one"):
        tagger.explain(["far"], [[(0, 3, "TOWN")]])


@pytest.mark.parametrize(
    "options", [{}, {"beta": np.inf}, {"cost": None}, {"solver": "lbfgs"}, {"l1": 0.1}], ids=str
)
def test_nested_spans_are_learnt(options):
    tagger, (texts, spans) = SpanTagger(**options).fit(*banks(90)), banks(30, seed=1)
    assert tagger.converged_
    assert tagger.classes_.tolist() == ["ORG", "PER", "TOWN"]
    assert triples(tagger.predict(texts)) == spans


def test_nested_spans_are_carried_through(nested, monkeypatch):
    texts, spans = banks(30, seed=1)
    found = nested.predict(texts)
    nested.save(file := io.BytesIO())
    assert margent.load(file.getvalue()).predict(texts) == found
    person, bank, town = (span.confidence for span in found[0])
    assert person > bank > town > 0.5
    strict = pickle.loads(pickle.dumps(nested)).set_params(threshold=(bank + town) / 2)
    assert triples(strict.predict(texts[:1])) == [spans[0][:2]]
    assert [x["span"][:3] for x in nested.explain(texts[:1])[0]] == [x[:3] for x in found[0]]
    assert all(x["score"] > 0 for x in nested.explain(texts[:1])[0])
    assert margent.highlight(texts[:1], found[:1]).count("<mark") == 3
    assert len(margent.suggest(nested, texts, 20)) > 1
    assert strict.calibrate(texts, [[], *spans[1:]]).prediction_beta_ != nested.prediction_beta_
    warm = SpanTagger(tol=1e-4, warm_start=True).fit(*banks(90))
    assert warm.set_params(tol=0.01).fit(*banks(90)).n_iter_ <= 2 < nested.n_iter_

    whole = triples(nested.predict([" ".join(texts)]))
    monkeypatch.setattr("margent._models.texts._WINDOW", 5)
    assert triples(nested.predict([" ".join(texts)])) == whole
    assert len(whole[0]) >= 40


def test_an_audit_finds_a_missing_inner_span():
    texts, spans = banks(90)
    spans[4] = spans[4][:1]
    [doubt] = margent.audit(SpanTagger(), texts, spans)
    assert doubt[:5] == (4, 23, 29, [], [Span("TOWN", 23, 29)])


def test_one_stretch_may_have_two_labels():
    texts = ["to Lima now", "to Peru now", "to New York now"] * 5
    spans = [
        [(3, 7, "CITY"), (3, 7, "PLACE")],
        [(3, 7, "PLACE")],
        [(3, 11, "CITY"), (3, 11, "PLACE")],
    ]
    assert triples(SpanTagger().fit(texts, spans * 5).predict(texts[:3])) == spans


def test_flat_data_has_no_inner_weights(flat):
    assert not flat._model.shape.holders.any()
    assert flat._model.scorer.weights.inside.n_rows == 0


def test_deep_nesting_is_right_or_refused():
    def brackets(depth):
        text = "( " * depth + "x" + " )" * depth
        return text, [(2 * k, len(text) - 2 * k, "B") for k in range(depth)]

    tagger = SpanTagger().fit(*zip(*map(brackets, [1, 2, 3, 4, 5] * 4), strict=True))
    text, spans = brackets(12)
    assert triples(tagger.predict([text])) == [spans]
    with pytest.raises(ValueError, match=r"text 0: .* inside 64 others"):
        SpanTagger().fit(*zip(brackets(5000), strict=True))


def test_long_spans_converge_and_a_very_long_one_is_learnt():
    rng = random.Random(0)

    def sample(length):
        kind = rng.choice("AB")
        words = rng.choices(
            [f"{kind}{k}".lower().replace("1", "x") for k in "1yz"] + ["the"], k=length
        )
        text = f"see « {' '.join(words)} » end"
        return text, [(4, len(text) - 4, kind)]

    tagger = SpanTagger().fit(*zip(*map(sample, [30] * 40 + [5000]), strict=True))
    texts, spans = zip(*map(sample, [20, 300, 9000]), strict=True)
    assert tagger.converged_
    assert triples(tagger.predict(texts)) == list(spans)


def wrapped(texts, width):
    lines = ([textwrap.fill(line, width) for line in text.split("\n")] for text in texts)
    return ["\n".join(own) for own in lines]


@pytest.mark.parametrize("lines", [1, 24])
def test_wrapping_changes_nothing(lines):
    rng, texts, spans = random.Random(0), [], []
    for _ in range(240 // lines):
        parts = [
            f"{'so ' * rng.randrange(60)}we flew to New York and then far away. Ok"
            for _ in range(lines)
        ]
        texts.append(text := "\n".join(parts))
        spans.append([(t, t + 8, "CITY") for t in range(len(text)) if text.startswith("New", t)])
    narrow = wrapped(texts, 24)
    assert sum("New\nYork" in text for text in narrow) > 3
    for training in (texts, narrow):
        tagger = SpanTagger().fit(training, spans)
        assert triples(tagger.predict(texts)) == triples(tagger.predict(narrow)) == spans


def test_a_model_of_single_lines_reads_any_break_as_a_space():
    tagger = SpanTagger().fit(["We flew to New York.", "We stayed."], [[(11, 19, "CITY")], []])
    for gap in ("\n", "\r\n", " \n  "):
        [[span]] = tagger.predict([f"To New{gap}York we flew, and it was far."])
        assert span[:3] == ("CITY", 3, 10 + len(gap))


def test_lines_that_are_units_stay_so_even_if_they_look_full():
    rng = random.Random(0)
    texts = ["\n".join(f"{name(rng)} {name(rng)}" for _ in range(4)) for _ in range(20)]
    spans = [[(14 * k, 14 * k + 13, "NAME") for k in range(4)]] * 20
    tagger = SpanTagger().fit(texts[:15], spans[:15])
    assert (tagger._model.rules.wrapping, tagger.score(texts[15:], spans[15:])) == ("none", 1)


def test_spans_cross_blank_lines_if_they_do_in_training():
    texts, spans = made_up(["New\n\nYork", "Oslo"])
    tagger = SpanTagger().fit(texts, spans)
    assert (tagger._model.rules.unit, tagger.score(texts, spans)) == ("text", 1)


def test_fixed_and_forbidden_spans(flat, nested):
    texts = ["We flew to New York.", "Lima is far, they said", "Write to a@b.c"]
    fixed = [[(15, 19, "CITY")], [], [(9, 14, "MAIL")]]
    found = flat.predict(texts, fixed=fixed)
    assert Span("CITY", 15, 19, 1.0) in found[0]
    assert all(span.stop <= 15 or span.confidence == 1 for span in found[0])
    assert (found[1], found[2][-1]) == (flat.predict(texts)[1], Span("MAIL", 9, 14, 1.0))
    for label in ("CITY", None):
        assert flat.predict(texts[1:2], forbidden=[[(1, 2, label)]]) == [[]]
    with pytest.raises(ValueError, match="text 0: 'TOWN' is forbidden, but"):
        flat.predict(texts[:1], forbidden=[[(0, 1, "TOWN")]])
    texts, spans = banks(1)
    assert triples(nested.predict(texts, forbidden=[[(0, 40, "TOWN")]])) == [spans[0][:2]]


def test_a_fixed_span_bears_on_its_neighbours():
    texts = ["x , y"] * 20
    spans = [[(0, 3, "A"), (4, 5, "C")], [(0, 3, "B"), (4, 5, "D")]] * 10
    found = SpanTagger().fit(texts, spans).predict(texts[:2], fixed=[x[:1] for x in spans[:2]])
    assert triples(found) == spans[:2]


def test_an_unknown_stretch_teaches_nothing_and_is_not_scored():
    texts, spans = ["We flew to Lima today."] * 10, [[(11, 15, "CITY")]] + [[(8, 15, None)]] * 9
    tagger = SpanTagger().fit(texts, spans)
    assert triples(tagger.predict(texts[:1])) == spans[:1]
    assert (tagger.score(texts, spans), tagger.duality_gap_ <= 0.01) == (1, True)
    assert SpanTagger().fit(texts, spans[:1] + [[]] * 9).predict(texts[:1]) == [[]]
    inside = SpanTagger().fit(texts[:2], [[(0, 22, None), (11, 15, "CITY")], [(11, 15, None)]])
    assert triples(inside.predict(texts[:1])) == spans[:1]


def test_a_feature_function_sees_offsets_and_the_document():
    class Page(str):
        bold = ()

    def boldness(tokens):
        assert [tokens.text[a:b] for a, b in zip(tokens.starts, tokens.stops, strict=True)] == [
            word for word, _ in tokens
        ]
        return [{"bold": start in tokens.text.bold} for start in tokens.starts]

    pages = [Page("x x\n\nx x x") for _ in range(20)]
    for n, page in enumerate(pages):
        page.bold = [[0, 2, 5, 7, 9][n % 5]]
    spans = [[(page.bold[0], page.bold[0] + 1, "KEY")] for page in pages]
    assert SpanTagger(features=["auto", boldness]).fit(pages, spans).score(pages, spans) == 1


@pytest.mark.parametrize("label", ["CITY", 7])
def test_whatever_is_returned_is_taken_back(label):
    texts, spans = made_up(label=label)
    tagger = SpanTagger().fit(texts, spans)
    found = tagger.predict(texts)
    as_dicts = [[span._asdict() for span in own] for own in found]
    for form in (found, json.loads(json.dumps(found)), json.loads(json.dumps(as_dicts))):
        assert span_report(spans, form)["f1"] == span_report(form, spans)["f1"] == 1
        assert SpanTagger().fit(texts, form).objective_ == tagger.objective_


def test_errors_are_split_by_kind():
    true = [[(0, 4, "A"), (5, 9, "A"), (10, 20, "B"), (12, 14, "B"), (30, 32, "A"), (40, 50, None)]]
    found = [[(0, 4, "A"), (5, 9, "B"), (10, 19, "B"), (31, 33, "B"), (45, 55, "A")]]
    assert [(x["kind"], x["true"], x["predicted"]) for x in span_errors(true, found)] == [
        ("wrong label", Span("A", 5, 9), Span("B", 5, 9)),
        ("wrong boundary", Span("B", 10, 20), Span("B", 10, 19)),
        ("missed", Span("B", 12, 14), None),
        ("missed", Span("A", 30, 32), None),
        ("spurious", None, Span("B", 31, 33)),
    ]
    assert [span_report(true, found)[key] for key in ("gold", "found", "correct")] == [5, 4, 1]


@pytest.mark.parametrize("held_out", [False, True])
def test_tuning_chooses_the_better_setting(held_out):
    texts, spans = banks(60)
    given = dict(zip(("X_val", "y_val"), banks(9, 1), strict=True)) if held_out else {}
    tuned = SpanTaggerCV(betas=[1], cost_scales=[0], l2s=[1e4, 1]).fit(texts, spans, **given)
    assert (tuned.best_params_, tuned.best_score_) == ({"beta": 1, "cost": None, "l2": 1}, 1)
    assert tuned.cv_results_["mean_test_score"][0] < 0.9
    tuned.save(file := io.BytesIO())
    plain = SpanTagger(**tuned.best_params_).fit(texts, spans)
    assert margent.load(file.getvalue()).predict(texts) == plain.predict(texts)


def test_a_stored_chain_can_do_what_a_new_model_can():
    tagger = margent.load(Path(__file__).parents[1] / "models/v2/SpanTagger.margent")
    found, (texts, spans) = tagger.predict(promises.TEXTS), (promises.TEXTS, promises.SPANS)
    assert [[x["span"][:3] for x in own] for own in tagger.explain(texts)] == [
        [span[:3] for span in own] for own in found
    ]
    assert all(x["score"] > 0 for own in tagger.explain(texts) for x in own)
    assert not any(tagger.predict(texts, forbidden=[[(0, len(text), None)] for text in texts]))
    assert triples(tagger.predict(texts, fixed=spans)) == spans
    assert pickle.loads(pickle.dumps(tagger)).predict(texts) == found
    assert triples(
        tagger.calibrate(texts * 2, spans + [[]] * len(texts)).predict(texts)
    ) == triples(found)
    assert tagger.set_params(warm_start=True).fit(texts, spans).score(texts, spans) == 1
