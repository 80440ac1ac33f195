"""The interface of sklearn-crfsuite: ``from margent.compat import sklearn_crfsuite``."""

from margent.compat.sklearn_crfsuite import metrics, scorers
from margent.compat.sklearn_crfsuite.estimator import CRF

__all__ = ["CRF", "metrics", "scorers"]
