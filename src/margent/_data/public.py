"""The mark of a class that users import from the top of the package."""

from typing import TypeVar

C = TypeVar("C", bound=type)


def public(kind: C) -> C:
    """Make pickles name a class ``margent.Name``, which leaves its module free to move."""
    kind.__module__ = "margent"
    return kind
