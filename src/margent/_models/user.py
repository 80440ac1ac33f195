"""A trained model of a user's own `Structure`."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from margent._data.checks import describe, is_sequence
from margent._data.contents import Contents, merged
from margent._data.places import Place, SampleError
from margent._inference.probability import Evidence
from margent._models.base import Model, Query, T, restore_betas
from margent._native.types import Bools, Floats
from margent._structures.user import Structure, defines, soft_best
from margent._structures.user_examples import UserExamples


class UserSamples(NamedTuple):
    """Samples with their structure, which the model lacks since it is its weights alone."""

    structure: Structure
    samples: list[Any]


@dataclasses.dataclass(frozen=True, eq=False)
class UserModel(Model):
    """The weights of a user's `Structure`."""

    weights: Floats

    def predict(self, X: UserSamples) -> list[Any]:
        outputs = []
        for n, x in enumerate(X.samples):
            try:
                outputs.append(X.structure.best(x, self.weights.copy()))
            except ValueError as error:
                raise SampleError(Place(n), str(error)) from error
        return outputs

    def evidence(self, use: Callable[[Evidence], T], query: Query, n_threads: int) -> Iterator[T]:
        X: UserSamples = query.X
        y = outputs_for(X.samples, query.y)
        if not defines(X.structure, "outputs") and not defines(X.structure, "expectation"):
            raise TypeError("probabilities need a structure that defines outputs or expectation")
        known = np.array([label is not None for label in y], bool)
        kept = np.flatnonzero(known)
        gold = dict(zip(kept.tolist(), UserExamples(*X, y, kept).right, strict=True))

        def whole(n: int, beta: float) -> float:
            return X.structure.expectation(X.samples[n], self.weights.copy(), beta)[0]

        def labelled(n: int, beta: float) -> float:
            return soft_best(gold[n], gold[n] @ self.weights, beta)[0]

        yield use(Evidence(_Computed(whole, known), _Computed(labelled, known), known))

    def store(self) -> Contents:
        return merged(super().store(), Contents({}, {"weights": self.weights}))

    @classmethod
    def restore(cls, contents: Contents) -> Self:
        return cls(*restore_betas(contents), contents.array("weights", np.float64, None))


class _Computed(NamedTuple):
    """A `Distribution` whose values come from Python, for the samples that have labels."""

    value: Callable[[int, float], float]
    known: Bools

    def values(self, beta: float, *, upper: bool = False) -> Floats:
        return np.array([self.value(n, beta) if has else 0.0 for n, has in enumerate(self.known)])

    def spread(self) -> float:
        return 1.0


def listed(name: str, samples: Any) -> list[Any]:
    if not is_sequence(samples) or hasattr(samples, "columns"):
        raise TypeError(f"{name} must be a list with one entry per sample; got {describe(samples)}")
    return list(samples)


def outputs_for(samples: list[Any], y: Any) -> list[Any]:
    outputs = listed("y", y)
    if len(samples) != len(outputs):
        raise ValueError(
            f"there are {len(samples)} samples in X but {len(outputs)} in y: "
            f"sample {min(len(samples), len(outputs))} is in only one of them"
        )
    return outputs
