"""Nested cross-validation on the five multiple-instance sets. Takes about fifteen minutes.

Ten outer folds give the score. In each, five inner folds choose the kernel, beta and l2.
"""

import collections
import sys

import datasets
import numpy as np
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_validate

from margent import BagClassifier


def grid(n_features):
    linear = {"l2": [100, 10, 1]}
    radial = {
        "kernel": ["rbf"],
        "n_landmarks": [500],
        "gamma": [1 / n_features, 3 / n_features],
        "l2": [0.3, 0.03],
    }
    losses = [{"beta": [8], "cost": [1]}, {"beta": [1]}]
    return [{**model, **loss} for model in (radial, linear) for loss in losses]


def main():
    print("| data | % of bags right | folds that chose the kernel |\n|---|---|---|")
    for name in sys.argv[1:] or ["musk1", "musk2", "elephant", "fox", "tiger"]:
        X, y = datasets.bags(name)
        inner, outer = (StratifiedKFold(k, shuffle=True, random_state=0) for k in (5, 10))
        search = GridSearchCV(BagClassifier(standardize=True), grid(X[0].shape[1]), cv=inner)
        result = cross_validate(search, X, y, cv=outer, return_estimator=True, n_jobs=-1)
        scores = 100 * result["test_score"]
        kernels = collections.Counter(s.best_estimator_.kernel for s in result["estimator"])
        error = scores.std(ddof=1) / np.sqrt(len(scores))
        print(f"| {name} | {scores.mean():.1f} ± {error:.1f} | {kernels['rbf']} |", flush=True)


if __name__ == "__main__":
    main()
