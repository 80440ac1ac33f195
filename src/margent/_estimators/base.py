"""What all estimators share: options, one fitted model, and ways to keep them."""

from collections.abc import Mapping
from typing import Any, Generic, Self, TypeVar

from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError

from margent._data.contents import Contents
from margent._data.types import ModelFile
from margent._estimators.scikit import BaseEstimator
from margent._models.base import Model
from margent._models.files import estimator_contents, names_crfsuite
from margent._models.nodes import NodeModel
from margent._storage import container
from margent._storage.migrations import upgraded_layout
from margent._storage.values import from_json
from margent._training.options import check_jobs

M = TypeVar("M", bound=Model)
A = TypeVar("A", bound=NDArray[Any])


class Estimator(BaseEstimator, Generic[M]):
    """An estimator whose trained state is one immutable model, swapped in when `fit` succeeds."""

    _model: M
    _model_type: type[M]
    _layout: Mapping[str, object] | None  # What the command line keeps about the training file.
    _saved_results: tuple[str, ...]  # The attributes that go in a model file's header.

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def save(self, path: ModelFile) -> None:
        """Write the model to a file that `margent.load` opens.

        The file holds data only, and replaces any old one in a single step.

        Parameters
        ----------
        path : str, path-like or binary file
            The file, whose folder must exist; or one that is open, such as an ``io.BytesIO``.
        """
        if names_crfsuite(path):
            raise ValueError(f"{path}: a .crfsuite file can hold only a sequence tagger")
        container.write(path, self._store())

    def _fitted(self) -> M:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")
        return self._model

    def _samples(self, X: object) -> object:
        """Return ``X`` as the model takes it."""
        return X

    def _n_threads(self) -> int:
        return check_jobs(getattr(self, "n_jobs", None))

    def _public_class(self) -> type[BaseEstimator]:
        """Return the margent class that this is or extends, as which a subclass is saved."""
        return next(kind for kind in type(self).__mro__ if kind.__module__ == "margent")

    def _store(self) -> Contents:
        self._fitted()
        return estimator_contents(*self._stored_parts(), self._layout)

    def _stored_parts(self) -> tuple[str, dict[str, Any], dict[str, Any], M]:
        """Return the class's name, the options, the results and the model."""
        kind = self._public_class()
        params = {name: getattr(self, name) for name in kind().get_params(deep=False)}
        results = {name: getattr(self, name) for name in self._saved_results}
        return kind.__name__, params, results, self._model

    @classmethod
    def _restore(cls, contents: Contents) -> Self:
        header = contents.header
        self = cls(**{name: from_json(value) for name, value in header["params"].items()})
        for name in cls._saved_results:
            setattr(self, name, from_json(header["results"][name]))
        self._n_threads()  # Refuses a damaged n_jobs now, and not at each prediction.
        self._model, self._layout = cls._model_type.restore(contents), header["layout"]
        return self

    def _attach(self, code: Mapping[str, object], origin: object) -> None:
        """Attach, after `_restore`, the options that are code and so are not in the file."""
        if unexpected := code.keys() - self._model.code().keys():
            name = next(iter(unexpected))
            raise ValueError(f"{origin}: a {type(self).__name__} takes no {name}")
        self._model = self._model.with_code(code, origin)
        if "kernel" in code:
            self.set_params(kernel=code["kernel"])

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the model as the bytes of its file, so that no private class is named."""
        state = dict(super().__getstate__())
        if self.__sklearn_is_fitted__():
            model = self._model
            state["_model"] = {
                "file": b"".join(container.serialise(model.store(), "the pickled model")),
                "code": model.code(),
                # A file has the values of enumerated labels, but not their class.
                "labels": model.scorer.classes if isinstance(model, NodeModel) else None,
            }
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        # An option that is newer than the pickle gets its default.
        super().__setstate__(self._public_class()().get_params(deep=False) | state)
        if "_layout" in state:
            self._layout = upgraded_layout(state["_layout"])
        kept, origin = state.get("_model"), "the pickled model"
        if isinstance(kept, dict):
            model = self._model_type.restore(container.parse(kept["file"], origin))
            if isinstance(model, NodeModel):
                model.scorer.classes = kept["labels"]
            self._model = model.with_code(kept["code"], origin)
        elif kept is not None:  # One of the stand-ins in `margent._released`.
            self._model = kept.upgraded(self._model_type)

    def __copy__(self) -> Self:
        """Return a shallow copy, which shares the immutable model."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other


def read_only(array: A) -> A:
    """Return a view that refuses writes, since they would not reach the model."""
    view = array.view()
    view.flags.writeable = False
    return view
