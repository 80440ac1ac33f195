"""Opening a saved estimator."""

from typing import Any

from margent._estimators.chain import ChainTagger
from margent._model import container
from margent._model.container import FilePath, interpreting
from margent._model.stored_encoder import attach_functions

_CLASSES = {kind.__name__: kind for kind in (ChainTagger,)}


def load(path: FilePath, *, features: Any = None) -> Any:
    """Open a model file that an estimator's ``save`` or ``margent train`` wrote.

    The file is checked in full and holds no code, so one from a stranger is safe to open.

    Parameters
    ----------
    path : str or path-like
        The file.
    features : callable or list, optional
        Needed only if the model was trained with functions of your own in ``features``. Give
        those functions in the same order, or the whole option as it was.

    Returns
    -------
    estimator
        A fitted estimator of the class that was saved.

    Raises
    ------
    ValueError
        If the file is not a model, is damaged, or comes from a newer margent.
    """
    contents = container.read(path)
    with interpreting(path):
        kind = _CLASSES.get(contents.header["estimator"])
        estimator = kind._restore(contents) if kind else None
    if estimator is None:
        raise ValueError(
            f"{path}: this margent does not know a {contents.header['estimator']!r}. Upgrade it."
        )
    encoder = estimator._model.scorer.encoder
    attach_functions(encoder, features, path)
    if features is not None:
        options = [source.option for source in encoder.sources]
        estimator.features = options if isinstance(estimator.features, list | tuple) else options[0]
    return estimator
