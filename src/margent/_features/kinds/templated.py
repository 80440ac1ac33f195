"""Features from a `Template`."""

from collections.abc import Sequence
from typing import Self

from margent._data.contents import Contents, merged
from margent._features.kinds.patterned import Patterned, restore_patterns
from margent._features.tokens.patterns import Pattern
from margent._features.tokens.template import Template


class Templated(Patterned):
    """The patterns of a CRF++ or Wapiti template."""

    kind = description = "template"

    def __init__(self, template: Template, patterns: Sequence[Pattern]) -> None:
        super().__init__(patterns)
        self._template = template

    @classmethod
    def of(cls, option: object) -> Self | None:
        return cls(option, option._patterns) if isinstance(option, Template) else None

    @property
    def option(self) -> Template:
        return self._template

    def define(self, n_columns: int) -> int:
        width, number, line = self._template._widest
        if width > n_columns:
            raise ValueError(
                f"template line {number}: {line[:200]!r} reads column {width - 1} (counting from "
                f"0), but a token has only {n_columns} input column(s)"
            )
        return super().define(n_columns)

    @property
    def has_transitions(self) -> bool:
        """Whether the template has a plain ``B`` line, which turns on transitions as in CRF++."""
        return self._template._transitions

    def store(self) -> Contents:
        return merged({"template": self._template.text}, super().store())

    @classmethod
    def restore(cls, contents: Contents, n_columns: int) -> Self:
        return cls(Template(contents.header["template"]), restore_patterns(contents, n_columns))
