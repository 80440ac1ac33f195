"""Labels and options as JSON, keeping their types."""

import enum
import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from margent._data.checks import is_sequence
from margent._data.contents import require
from margent._features.tokens.template import Template


def to_json(value: Any) -> Any:
    """Convert to JSON. Other types become ``{type: content}``; code and generators, null."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        name = "str" if value.dtype.kind == "U" else value.dtype.name
        return {"numpy": [name, to_json(str(value) if name == "str" else value.item())]}
    if isinstance(value, enum.Enum):
        return to_json(value.value)
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, numbers.Real):
        return to_json(float(value))
    if isinstance(value, Template):
        return {"template": value.text}
    if isinstance(value, Mapping):
        return {"dict": [[to_json(key), to_json(entry)] for key, entry in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": [to_json(entry) for entry in value]}
    if isinstance(value, set | frozenset):
        return {"set": [to_json(entry) for entry in sorted(value, key=repr)]}
    if is_sequence(value) and hasattr(value, "__len__"):
        return [to_json(entry) for entry in value]
    return None


def from_json(value: Any) -> Any:
    if isinstance(value, list):
        return [from_json(entry) for entry in value]
    if not isinstance(value, dict):
        return value
    [(kind, content)] = value.items()
    if kind == "numpy":
        name, item = content[0], from_json(content[1])
        require(name == "str" or np.dtype(name).kind in "biuf", "a value has an unknown type")
        return np.dtype(name).type(item)
    builders: dict[str, Any] = {
        "float": float,
        "template": Template,
        "dict": dict,
        "tuple": tuple,
        "set": set,
    }
    return builders[kind](from_json(content))
