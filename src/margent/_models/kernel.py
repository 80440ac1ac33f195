"""A Mercer kernel, and its entry in a model file."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from margent._data.contents import require
from margent._features.columns import is_sparse
from margent._native.types import Floats


class Kernel(NamedTuple):
    """A scikit-learn kernel's name and options, or a function of two matrices."""

    function: Any
    options: dict[str, float]

    def __call__(self, rows: Any, others: Any) -> Floats:
        if callable(self.function):
            values = self.function(rows, others)
        else:
            # Imported late, since a model without a kernel opens without scikit-learn.
            from sklearn.metrics.pairwise import pairwise_kernels

            with np.errstate(over="ignore", invalid="ignore"):
                values = pairwise_kernels(rows, others, metric=self.function, **self.options)
        values = np.asarray(values.toarray() if is_sparse(values) else values, np.float64)
        shape = (rows.shape[0], others.shape[0])
        if values.shape != shape or not np.isfinite(values).all():
            raise ValueError(
                f"the kernel must give a finite matrix of shape {shape}; got one of shape "
                f"{values.shape}, with {np.count_nonzero(~np.isfinite(values))} not finite"
            )
        return values


def store_kernel(kernel: Kernel | None) -> dict[str, Any] | None:
    if kernel is None:
        return None
    return {
        "name": None if callable(kernel.function) else kernel.function,
        "options": kernel.options,
    }


def restore_kernel(entry: dict[str, Any] | None) -> Kernel | None:
    """Restore a kernel, without its function if it had one: see `attached_kernel`."""
    if entry is None:
        return None
    from sklearn.metrics.pairwise import kernel_metrics

    require(entry["name"] in (None, "precomputed", *kernel_metrics()), "unknown kernel")
    options = {name: float(value) for name, value in entry["options"].items()}
    require(set(options) <= {"gamma", "degree", "coef0"}, "unknown kernel options")
    return Kernel(entry["name"], options)


def kernel_code(kernel: Kernel | None) -> dict[str, object]:
    return {"kernel": kernel.function if kernel is not None and callable(kernel.function) else None}


def attached_kernel(
    kernel: Kernel | None, code: Mapping[str, object], origin: object
) -> Kernel | None:
    """Return a restored kernel with the user's function, if it was trained with one."""
    function = code.get("kernel")
    if (kernel is not None and kernel.function is None) != callable(function):
        raise ValueError(
            f"{origin}: kernel must be given if, and only if, the model was trained with a "
            "kernel function, as in margent.load(path, kernel=my_function)"
        )
    return kernel if function is None else Kernel(function, {})
