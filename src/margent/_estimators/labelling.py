"""Help with labelling: what to label next, and what is labelled wrongly."""

from collections.abc import Iterable

from margent._data.checks import describe
from margent._data.spans import SpanLists, check_texts
from margent._data.types import EntryLists, Sequences
from margent._estimators.chain_tagger import ChainTagger
from margent._estimators.chain_tagger_cv import ChainTaggerCV
from margent._estimators.span_tagger import SpanTagger
from margent._estimators.span_tagger_cv import SpanTaggerCV
from margent._models.suggestions import suggest_sequences, suggest_texts
from margent._training.audit import Doubt, audit_sequences, audit_texts
from margent._training.chain_options import ChainOptions
from margent._training.options import options_of
from margent._training.sequences import Inputs


def suggest(
    tagger: ChainTagger | ChainTaggerCV | SpanTagger | SpanTaggerCV,
    X: Sequences | Iterable[str],
    budget: int,
) -> list[int]:
    """Choose the unlabelled samples that are most worth labelling next.

    It favours samples that the tagger is unsure of for their length, and words that are common in
    ``X`` but not yet chosen. Near duplicates of a chosen sample are left out.

    Parameters
    ----------
    tagger : fitted ChainTagger, ChainTaggerCV, SpanTagger or SpanTaggerCV
    X : iterable of n_samples sequences, or of texts for a SpanTagger
        Those that the tagger was trained on with all their labels are never chosen.
    budget : int
        The most tokens or items in all the chosen samples.

    Returns
    -------
    list of int
        Their indices in ``X``, the most useful first.

    Examples
    --------
    >>> tagger = ChainTagger(features="text").fit([["the", "dog"]] * 9, [["DET", "NOUN"]] * 9)
    >>> suggest(tagger, [["the", "dog"], ["Birds", "sing"]], budget=2)
    [1]
    """
    if isinstance(tagger, SpanTagger | SpanTaggerCV):
        return suggest_texts(tagger._fitted(), check_texts(X), budget, tagger._n_threads())
    if not isinstance(tagger, ChainTagger | ChainTaggerCV):
        raise TypeError(
            f"expected a fitted ChainTagger, ChainTaggerCV or SpanTagger; got {describe(tagger)}"
        )
    return suggest_sequences(tagger._fitted(), X, budget, tagger._n_threads())


def audit(
    tagger: ChainTagger | SpanTagger,
    X: Sequences | Iterable[str],
    y: EntryLists | SpanLists | None = None,
    *,
    cv: int = 5,
) -> list[Doubt]:
    """Find the labels that are likeliest to be wrong.

    Each sample is judged by a model that was trained on the other folds. Entities are judged whole,
    and other labels one at a time.

    Parameters
    ----------
    tagger : ChainTagger or SpanTagger
        It gives the options, and is neither fitted nor changed. ``random_state`` seeds the folds.
    X, y
        As in its ``fit``. An unknown label is never doubted.
    cv : int, default=5
        The number of folds.

    Returns
    -------
    list of Doubt
        Every place where the model would change the labels, the largest margin first.
    """
    if isinstance(tagger, SpanTagger):
        return audit_texts(Inputs(X, y), tagger, cv)
    if not isinstance(tagger, ChainTagger):
        raise TypeError(f"expected a ChainTagger or a SpanTagger; got {describe(tagger)}")
    return audit_sequences(Inputs(X, y), ChainOptions.of(tagger), options_of(tagger), cv)
