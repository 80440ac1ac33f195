import gc
import signal

import datasets
import matplotlib as mpl
import numpy as np
import pytest

from margent import ChainTagger

mpl.use("agg")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    if not datasets.DATA.is_dir():
        pytest.skip("the public data sets are absent; set MARGENT_DATA to their folder")
    return datasets.DATA


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def sentences():
    text = [
        "The/D dog/N barks/V",
        "A/D cat/N sleeps/V",
        "Dogs/N chase/V the/D cat/N",
        "Cats/N sleep/V",
        "Run/V",
    ] * 3
    pairs = [[token.split("/") for token in line.split()] for line in text]
    return [[w for w, _ in s] for s in pairs], [[t for _, t in s] for s in pairs]


@pytest.fixture
def tagger(sentences):
    return ChainTagger(features="text").fit(*sentences)


@pytest.fixture
def interruptible():
    """A background job ignores Ctrl-C, and a callback of the collector would swallow it."""
    before, callbacks = signal.signal(signal.SIGINT, signal.default_int_handler), gc.callbacks[:]
    gc.callbacks.clear()
    yield
    gc.callbacks[:] = callbacks
    signal.signal(signal.SIGINT, before)
