"""The interface of python-crfsuite: ``from margent.compat import pycrfsuite``."""

from margent.compat._items import ItemSequence
from margent.compat._tagger import Tagger
from margent.compat._trainer import BaseTrainer, CRFSuiteError, Trainer

__all__ = ["CRFSUITE_VERSION", "BaseTrainer", "CRFSuiteError", "ItemSequence", "Tagger", "Trainer"]

CRFSUITE_VERSION = "0.12.2"  # The release whose files and parameters these follow.
