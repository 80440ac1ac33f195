"""Letter error on handwritten words, from the CRF to the structured SVM. Takes some minutes.

Each of the ten folds is the training set once, and the other nine are the test set. Every setting
is chosen by cross-validation inside the training fold. Draws docs/ocr-beta.svg.
"""

from pathlib import Path

import datasets
import matplotlib.pyplot as plt
import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from margent import ChainTaggerCV

BETAS = [0.5, 1, 2, 4, 8, 16, np.inf]
L2S = [1, 2, 4, 8, 16, 32, 64]


def run(train, test):
    """The held-out score and the test error of the CRF, and then of each beta."""
    results = []
    for beta, scale in [(1, 0), *((beta, 1) for beta in BETAS)]:
        model = ChainTaggerCV(betas=[beta], cost_scales=[scale], l2s=L2S, cv=5).fit(*train)
        results.append((model.best_score_, 100 * (1 - model.score(*test))))
    return results


def standard_error(values):
    return np.std(values, axis=0, ddof=1) / np.sqrt(len(values))


def draw(errors):
    figure, axes = plt.subplots(figsize=(5.5, 3.2), layout="constrained")
    labels = [f"{beta:g}" for beta in BETAS]
    crf, spread = errors[:, 0].mean(), standard_error(errors[:, 0])
    axes.axhspan(crf - spread, crf + spread, color="0.9")
    axes.axhline(crf, color="0.4", linestyle="--", label="CRF (no cost)")
    means, spreads = errors[:, 1:].mean(axis=0), standard_error(errors[:, 1:])
    axes.errorbar(labels, means, spreads, marker="o", capsize=3, label="Hamming cost")
    axes.set(xlabel="beta (inf is the structured SVM)", ylabel="letter error, %")
    axes.legend(frameon=False)
    figure.savefig(Path(__file__).parents[1] / "docs/ocr-beta.svg", metadata={"Date": None})


def main():
    X, y, folds = datasets.ocr()
    X = [x[:, :-1] for x in X]  # The intercepts stand in for the constant column.
    splits = [[datasets.subset(m, X, y) for m in (folds == k, folds != k)] for k in range(10)]
    results = np.array(Parallel(n_jobs=-1)(delayed(run)(*split) for split in splits))
    scores, errors = results[..., 0], results[..., 1]
    tuned = errors[np.arange(10), scores.argmax(axis=1)]
    print("| model | letter error % | above tuned beta |\n|---|---|---|")
    for name, own in [
        ("CRF", errors[:, 0]),
        ("structured SVM", errors[:, -1]),
        ("tuned beta", tuned),
    ]:
        more = f"{(own - tuned).mean():.2f} ± {standard_error(own - tuned):.2f}"
        print(f"| {name} | {own.mean():.2f} ± {standard_error(own):.2f} | {more} |")
    print("chosen:", [["CRF", *BETAS][k] for k in scores.argmax(axis=1)])
    print("by beta:", dict(zip(BETAS, errors[:, 1:].mean(axis=0).round(2).tolist(), strict=True)))
    draw(errors)


if __name__ == "__main__":
    main()
