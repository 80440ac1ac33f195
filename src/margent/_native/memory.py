"""Aligned buffers, and refusing what would not fit before allocating it."""

import ctypes
import functools
import math
import os
import sys

import numpy as np

from margent._native import cgroups
from margent._native.types import Floats, Singles

_CACHE_LINE, _HUGE_PAGE = 64, 2 << 20


def aligned_zeros(size: int) -> Floats:
    """Allocate zeros that start on a cache line, so that no vector straddles two."""
    return _aligned(np.zeros(size + _CACHE_LINE // 8), size)


def aligned_empty(size: int) -> Floats:
    return _aligned(np.empty(size + _CACHE_LINE // 8), size)


def aligned_singles(size: int) -> Singles:
    """Allocate aligned zeros in single precision."""
    return aligned_zeros((size + 1) // 2).view(np.float32)[:size]


def paged_singles(size: int) -> Singles:
    """Allocate zeros for scattered access, padded so that NumPy asks for huge pages."""
    doubles = (size + 1) // 2
    raw = np.zeros(doubles + 2 * _HUGE_PAGE // 8)
    return _aligned(raw, doubles, _HUGE_PAGE).view(np.float32)[:size]


def return_free_memory() -> None:
    """Have glibc give back the holes in its heap, which large arrays never fill."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _aligned(raw: Floats, size: int, unit: int = _CACHE_LINE) -> Floats:
    skip = -raw.__array_interface__["data"][0] % unit // 8
    return raw[skip : skip + size]


@functools.cache
def memory_limit() -> float:
    """Return the bytes that this process may use, or infinity if the system does not say."""
    if sys.platform == "win32":
        return math.inf
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        limits.append(address_space)
    return min(*limits, cgroups.memory_bytes())


def fits(n_bytes: float) -> bool:
    """Return whether ``n_bytes`` fit in memory beside the interpreter and the data."""
    return n_bytes <= 0.8 * memory_limit()


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Raise a `ValueError` unless ``n_bytes`` fit in memory."""
    if not fits(n_bytes):
        raise ValueError(
            f"{what} would need {n_bytes / 1e9:,.1f} GB of memory, and there is "
            f"{memory_limit() / 1e9:,.1f} GB in all. {remedy}"
        )
