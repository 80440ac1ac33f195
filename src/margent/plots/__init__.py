"""Pictures of models and their results. They need Matplotlib, which the ``plot`` extra installs.

Each function draws on ``ax``, or else on a new figure, and returns the axes.
"""

try:
    import matplotlib  # noqa: F401
except ImportError:
    raise ImportError("plots need Matplotlib; install it with: pip install matplotlib") from None

from margent.plots._choice import candidates
from margent.plots._labels import confidence, segmentation
from margent.plots._tables import equivalence, transitions
from margent.plots._training import convergence, error_by_beta

__all__ = [
    "candidates",
    "confidence",
    "convergence",
    "equivalence",
    "error_by_beta",
    "segmentation",
    "transitions",
]
