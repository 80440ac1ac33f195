"""Grids and label sets. Name some of: snakes, horses, labels, large. All take about ten minutes.

Every setting is chosen on held-out parts of the training data.
"""

import itertools
import resource
import sys
import time
from pathlib import Path

import datasets
import numpy as np
import scipy.sparse
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, hamming_loss
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler

from margent import Graph, GraphTagger, MultiLabelClassifier, grid_edges


def best_of(settings, X, y, **shared):
    """The setting that scores best on the last quarter, when trained on the rest."""
    cut = 3 * len(X) // 4
    models = (GraphTagger(**shared, **each).fit(X[:cut], y[:cut]) for each in settings)
    return settings[np.argmax([model.score(X[cut:], y[cut:]) for model in models])]


def snake_graph(image):
    """Nodes have the colours of their 3 x 3 block, and edges both ends' features, by direction."""
    (rows, columns), padded = image.shape, np.eye(5)[np.pad(image, 1)]
    blocks = [padded[r : r + rows, c : c + columns] for r, c in np.ndindex(3, 3)]
    nodes, edges = np.dstack(blocks).reshape(image.size, -1), grid_edges(rows, columns)
    ends, across = nodes[edges].reshape(len(edges), -1), np.diff(edges) == 1
    return Graph(nodes, edges, scipy.sparse.csr_array(np.hstack([ends * across, ends * ~across])))


def snakes():
    (X, y), (X_test, y_test) = (
        (list(map(snake_graph, images)), labels)
        for images, labels in map(datasets.snakes, ("train", "test"))
    )
    settings = [{"beta": beta, "l2": l2} for beta, l2 in [(1, 1), (10, 3), (np.inf, 10)]]
    best = best_of(settings, X, y, cost="hamming", tol=0.03)
    start = time.perf_counter()
    model = GraphTagger(cost="hamming", tol=0.03, **best).fit(X, y)
    fitted, score = time.perf_counter(), model.score(X_test, y_test)
    print(
        f"snakes: {best}, {100 * score:.2f}% right, gap {model.duality_gap_:.1e} in "
        f"{model.n_iter_} passes, fit {fitted - start:.1f} s, "
        f"predict {time.perf_counter() - fitted:.1f} s"
    )


def horse_graph(image, edges):
    """Nodes have their colour, its density at the border and at the centre, and their place."""
    pixels, (down, right) = image.reshape(-1, 3), np.mgrid[-1:1:48j, -1:1:48j].reshape(2, -1)
    border = np.vstack([*image[:2], *image[-2:], image[:, 0], image[:, -1]])
    densities = [
        np.log(np.exp(-200 * cdist(pixels, part, "sqeuclidean")).mean(axis=1) + 1e-3) / 3
        for part in (border, image[18:28, 16:32].reshape(-1, 3))
    ]
    nodes = np.column_stack([pixels, *densities, down, down**2, right, right**2])
    contrast = (np.diff(pixels[edges], axis=1) ** 2).sum(axis=(1, 2))
    return Graph(nodes, edges, np.exp(-np.outer(contrast, [5, 30, 200])))


def horses():
    import matplotlib.pyplot as plt

    (images, masks), (test_images, test_masks) = map(datasets.horses, ("train", "test"))
    y, truth, pictures = masks.reshape(len(masks), -1), test_masks.reshape(len(test_masks), -1), {}
    print("| horses | % of pixels right | intersection over union | fit s |\n|---|---|---|---|")
    for name, edges in (("no edges", grid_edges(1, 1)), ("4 neighbours", grid_edges(48, 48))):
        X, X_test = (
            [horse_graph(image, edges) for image in part] for part in (images, test_images)
        )
        shared = {"directed": False, "l2": 30, "solver": "lbfgs", "tol": 0.01, "n_jobs": 2}
        best = best_of([{"cost": None}, {"cost": "hamming"}], X[::3], y[::3], **shared)
        start = time.perf_counter()
        model = GraphTagger(**shared, **best).fit(X, y)
        seconds, found = time.perf_counter() - start, np.array(model.predict(X_test))
        overlap = (found & truth).sum() / (found | truth).sum()
        print(
            f"| {name}, {best} | {100 * (found == truth).mean():.1f} | "
            f"{100 * overlap:.1f} | {seconds:.0f} |",
            flush=True,
        )
        pictures[name] = found.reshape(test_masks.shape)
    # The first eight, and masks alone, since the photographs are not ours to pass on.
    figure, axes = plt.subplots(2, 8, figsize=(9, 2.5), layout="constrained")
    for row, (name, found) in zip(axes, pictures.items(), strict=True):
        row[0].set_ylabel(name)
        for ax, mask, true in zip(row, found, test_masks, strict=False):
            ax.imshow(mask, cmap="Blues", vmin=0, vmax=1.6)
            ax.contour(true, [0.5], colors="black", linewidths=0.6)
            ax.set(xticks=[], yticks=[])
    figure.savefig(Path(__file__).parents[1] / "docs/horses.png", dpi=100)


def labels():
    print("| data | model | l2 | exact match % | Hamming loss % |\n|---|---|---|---|---|")
    grid, folds = [3, 10, 30, 100, 300], KFold(3, shuffle=True, random_state=0)
    searches = {
        "one-vs-rest logistic regression": (
            OneVsRestClassifier(LogisticRegression(max_iter=2000)),
            {"estimator__C": [1 / l2 for l2 in grid]},
        ),
        **{
            f'`edges="{edges}"`': (MultiLabelClassifier(edges=edges), {"l2": grid})
            for edges in ("tree", "full")
        },
    }
    for name, (title, search) in itertools.product(("scene", "yeast"), searches.items()):
        (X, y), (X_test, y_test) = (datasets.label_sets(name, part) for part in ("train", "test"))
        scaler, found = StandardScaler().fit(X), GridSearchCV(*search, cv=folds, scoring="accuracy")
        predicted = found.fit(scaler.transform(X), y).predict(scaler.transform(X_test))
        scores = (
            f"{100 * measure(y_test, predicted):.1f}" for measure in (accuracy_score, hamming_loss)
        )
        print(
            f"| {name} | {title} | {grid[found.best_index_]} | {' | '.join(scores)} |", flush=True
        )


def large():
    rng = np.random.default_rng(0)

    def picture(side):
        y = gaussian_filter(rng.normal(size=(side, side, 4)), (4, 4, 0)).argmax(axis=2).ravel()
        return Graph(np.eye(4)[y] + rng.normal(0, 0.7, (side**2, 4)), grid_edges(side, side)), y

    X, y = zip(*(picture(24) for _ in range(8)), strict=True)
    models = {
        "CRF": GraphTagger(),
        "SVM": GraphTagger(beta=np.inf, cost="hamming", l2=100, tol=0.01),
    }
    print(
        "| model | side | seconds | % right | % from nodes alone | peak MB so far |\n"
        + "|---" * 6
        + "|"
    )
    for model in models.values():
        model.set_params(directed=False).fit(X, y).predict(X[:1])
    for side, (name, model) in itertools.product((250, 500), models.items()):
        graph, truth = picture(side)
        start = time.perf_counter()
        [found] = model.predict([graph])
        seconds, peak = (
            time.perf_counter() - start,
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        )
        right = (100 * np.mean(each == truth) for each in (found, graph.nodes.argmax(axis=1)))
        print(
            "| {} | {} | {:.1f} | {:.1f} | {:.1f} | {:.0f} |".format(
                name, side, seconds, *right, peak / 1024
            )
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (large, snakes, horses, labels)}
    for name in sys.argv[1:] or parts:
        parts[name]()
