"""Short fingerprints of the training samples, by which a model knows what is labelled already.

A fingerprint takes about a thousand times as many values as there are samples. So one new sample
in a thousand matches by chance, and a match cannot single out a secret among many guesses.
"""

import zlib
from collections.abc import Iterable

import numpy as np

from margent._data.batch import Batch
from margent._features.encoding import Encoder
from margent._native.types import Bools, Floats, Ints

_VALUES_PER_SAMPLE = 1021


def of_texts(texts: Iterable[str]) -> Ints:
    """Hash each text, ignoring its white space."""
    spelt = ("".join(text.split()).encode(errors="surrogatepass") for text in texts)
    return np.fromiter(map(zlib.crc32, spelt), np.int64)


def of_samples(encoder: Encoder, batch: Batch) -> Ints:
    """Hash each sample's features, so that the hash tells no more than the model's features do."""
    # The shape around a row depends in its last digits on what else is in the batch.
    dense = batch.dense[:, : encoder.recorded.inputs.width] if encoder.recorded else batch.dense
    dense = dense[:, :0] if encoder.has_encoder else dense  # So does an encoder's vector.
    rows, lengths = batch.sparse, np.diff(batch.offsets)
    sums = rows.times(_scattered(np.arange(batch.n_sparse)))
    sums += np.einsum("ij,j->i", dense, _scattered(~np.arange(dense.shape[1])))
    positions = np.arange(batch.offsets[-1]) - batch.offsets[:-1].repeat(lengths)
    totals = _sums((sums + 1) * _scattered(positions), batch.offsets)
    # Single precision hides the order of the sums.
    with np.errstate(over="ignore"):
        return totals.astype(np.float32).view(np.uint32).astype(np.int64)


def shortened(hashes: Ints) -> Ints:
    """Reduce the samples' hashes to the sorted fingerprints that a model keeps."""
    return np.sort(hashes % _modulus(len(hashes)))


def are_among(hashes: Ints, fingerprints: Ints) -> Bools:
    return np.isin(hashes % _modulus(len(fingerprints)), fingerprints)


def _modulus(count: int) -> int:
    return _VALUES_PER_SAMPLE * max(count, 100) | 1


def _sums(values: Floats, offsets: Ints) -> Floats:
    filled, sums = np.diff(offsets) > 0, np.zeros(len(offsets) - 1)
    sums[filled] = np.add.reduceat(values, offsets[:-1][filled]) if filled.any() else 0.0
    return sums


def _scattered(numbers: Ints) -> Floats:
    """Hash each integer to a value from 1 to 2. Stored models rely on these values."""
    state = numbers.astype(np.uint64) + np.uint64(1)
    for _ in range(2):
        state *= np.uint64(0x9E3779B97F4A7C15)
        state ^= state >> np.uint64(32)
    return np.asarray(1 + (state >> np.uint64(11)) / 2.0**53)
