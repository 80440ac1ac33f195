"""``margent demo``, on lines of recipes that a small grammar makes up."""

import random

import click

from margent._cli.shared import announce_compiling, write

_AMOUNTS = "1|2|3|4|12|250|1/2|3/4|1 1/2|2 to 3|one|two|half a"
_UNITS = "cup|cups|g|kg|ml|tbsp|tsp|ounces|level teaspoons|handfuls|slices|cloves|tins|sprigs"
_STEPS = "chopped|sliced|grated|finely diced|roughly torn|peeled|toasted|rinsed|cut in two|ground"
_FOODS = (
    "flour|brown sugar|butter|olive oil|garlic|cloves|red onions|carrots|black pepper|parsley|"
    "rice|ground ginger|cream of tartar|lemons|walnuts|goat cheese|spinach|chopped tomatoes|"
    "eggs|sea salt|green lentils|leeks|mint|dark chocolate|oats|sweet potatoes|honey|celery"
)
_UNSEEN_FOODS = "fennel|smoked paprika|pine nuts|radishes|maple syrup|dill|dried figs|barley"
_LINES = (
    "AMOUNT UNIT FOOD",
    "AMOUNT UNIT of FOOD , STEP",
    "AMOUNT UNIT STEP FOOD",
    "AMOUNT FOOD , STEP and STEP",
    "AMOUNT UNIT FOOD or FOOD",
    "FOOD , to taste",
    "FOOD ( about AMOUNT UNIT )",
    "STEP FOOD , to serve",
)


def _make_recipes(count: int, foods: str, seed: int) -> tuple[list[list[str]], list[list[str]]]:
    rng = random.Random(seed)
    choices = {"AMOUNT": _AMOUNTS, "UNIT": _UNITS, "STEP": _STEPS, "FOOD": foods}
    X, y = [], []
    for _ in range(count):
        pairs = [
            (word, f"{'I' if index else 'B'}-{slot}" if slot in choices else "O")
            for slot in rng.choice(_LINES).split()
            for index, word in enumerate(rng.choice(choices.get(slot, slot).split("|")).split())
        ]
        X.append([word for word, _ in pairs])
        y.append([label for _, label in pairs])
    return X, y


@click.command()
def demo() -> None:
    """Train, score, tag and segment on small made-up examples."""
    from margent import ChainTagger
    from margent._tasks.report import report_text, score_labels

    announce_compiling()
    write(
        "This is a small example of margent's own making: recipe lines from a toy grammar.\n"
        "It shows the steps; its scores say nothing about real data.\n\n"
    )
    X, y = _make_recipes(200, _FOODS, seed=0)
    tagger = ChainTagger(features="text").fit(X, y)
    write(
        f"Trained a CRF on {len(X)} lines in {tagger.n_iter_} passes. Its objective is certified "
        f"to be within {tagger.duality_gap_:.2%} of the best.\n\n"
    )
    X, y = _make_recipes(100, _UNSEEN_FOODS, seed=1)
    write(f"Scores on {len(X)} other lines, whose foods it has never seen:\n")
    write(report_text(score_labels(y, tagger.predict(X))))
    line = ["2", "handfuls", "of", "wild", "rocket", ",", "roughly", "chopped"]
    write("\nA new line, with each label's probability:\n")
    [labels], [rows] = tagger.predict([line]), tagger.predict_proba([line])
    for word, label, row in zip(line, labels, rows, strict=True):
        write(f"  {word:10}{label:10}{row[list(tagger.classes_).index(label)]:.2f}\n")
    _segment()
    write("\nFor your own data: margent train FILE -o MODEL, or margent segment FILE --states 3\n")


def _segment() -> None:
    import numpy as np

    from margent import ChainClustering
    from margent.metrics import one_to_one_error

    rng = np.random.default_rng(0)
    true = (rng.random(3000) < 0.06).cumsum() % 3
    series = np.array([[0.0, 0.0], [1.0, 2.0], [2.0, 0.0]])[true] + rng.normal(size=(3000, 2))
    [predicted] = ChainClustering(3).fit_predict([series])
    write(
        f"\nWith no labels: three states found in {len(true):,} noisy readings of two made-up "
        f"sensors.\n{1 - one_to_one_error(true, predicted):.1%} are labelled rightly. The start:\n"
    )
    for name, states in (("true", true), ("found", predicted)):
        write(f"  {name:7}{''.join('.o#'[state] for state in states[:70])}\n")
