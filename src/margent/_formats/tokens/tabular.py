"""Tokens in a table, with a row for each."""

import dataclasses
import functools
from collections.abc import Iterator

from margent._formats.layout import Layout
from margent._formats.numerals import is_numeric
from margent._formats.roles import Role, count_runs, filled_down, role_of
from margent._formats.sequences import Block
from margent._formats.tabular import TableFile
from margent._formats.tokens.doubts import check_columns

_BLOCK = 1 << 14


class TokenTable(TableFile):
    """A sentence ends where its column gets a new value; or without such a column, at a gap."""

    @functools.cached_property
    def keys(self) -> list[int]:
        """The columns that name a row's sentence."""
        if (given := self.given_keys()) is not None:
            return given
        table, options = self.table, self.options
        used = {self.find(x) for x in [*(options.columns or ()), options.label] if x is not None}
        others = [j for j in range(self.width) if j not in used]
        named = [j for j in others if role_of(table.names[j]) == "sequence"]
        return named or [j for j in others[:-1] if self._numbers_sentences(j)][:1]

    @property
    def layout(self) -> Layout:
        keys = [self.names[j] for j in self.keys] if self.names else []
        return dataclasses.replace(super().layout, sequence=keys)

    def blocks(self) -> Iterator[Block]:
        table, keys = self.table, self.keys
        block, key, after_gap = self.new_block(table.preamble), [""] * len(keys), True
        for record in table.records():
            text = record.text
            if not any(record.cells) or "-DOCSTART-" in record.cells:
                after_gap = after_gap or not (keys or table.double_spaced)
            else:
                cells = [cell.strip(" ") or cell for cell in table.cells(record)]
                own = [cells[j] or above for j, above in zip(keys, key, strict=True)]
                if after_gap or own != key:
                    if len(block.places) >= _BLOCK:
                        yield block
                        block = self.new_block([])
                    block.sequences.append([])
                block.sequences[-1].append(cells)
                block.places.append(len(block.lines))
                key, after_gap, text = own, False, table.aligned(record)
            block.lines.append(text)
            block.numbers.append(record.line)
        if block.lines:
            yield block

    def default_inputs(self, label: int | None) -> list[int]:
        """The word comes first. Ids, times and earlier predictions are left out."""
        table = self.table
        named = dict(enumerate(map(role_of, table.names)))
        words = [j for role in ("word", "text") for j in named if named[j] == role]
        others = [
            j
            for j, role in named.items()
            if role not in ("prediction", "counter", "id", "sequence")
            and table.sample_role(j) not in (Role.TIME, Role.CLOCK)
        ]
        return [j for j in dict.fromkeys([*words[:1], *others]) if j not in (label, *self.keys)]

    def check_choice(self, block: Block) -> None:
        check_columns(self, block)

    def _numbers_sentences(self, column: int) -> bool:
        """Whether a column has an id or number for each stretch of rows, which never comes back."""
        cells, named = filled_down(self.table.sample[column]), role_of(self.table.names[column])
        if self.table.has_breaks or not cells or not cells[0]:
            return False
        runs = count_runs(cells)
        like_ids = named in ("id", "counter") or (is_numeric(cells) and runs > 1)
        return like_ids and runs == len(set(cells)) <= len(cells) / 2
