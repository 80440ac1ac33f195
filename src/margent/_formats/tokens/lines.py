"""What the formats share that have a token on each line, and a blank line after each sentence."""

import abc
import itertools
from collections.abc import Iterable, Iterator

from margent._formats.sequences import Block, Row, SequenceFile
from margent._formats.tokens.evidence import check_labels, usable_inputs


class LineFile(SequenceFile):
    """A file with a token on each line. A format gives `split` and `with_labels`."""

    _weight: float | None = None  # `split` may set it for the sentence being read.

    @abc.abstractmethod
    def split(self, line: str, number: int) -> Row:
        """Return a token's cells, equally many for all; or none, for a line to pass through."""

    def is_comment(self, line: str) -> bool:
        """Return whether to pass through a line that comes before a sentence's first token."""
        return False

    @staticmethod
    def ends_sentence(line: str) -> bool:
        line = line.lstrip(" \t")
        return not line or (line.startswith("-DOCSTART-") and line[10:11] in ("", " ", "\t"))

    def line_groups(self) -> Iterator[list[str]]:
        return self.stream.lines()

    def blocks(self) -> Iterator[Block]:
        pending: list[str] = []
        number = 1
        for group in self.line_groups():
            ends = (i + 1 for i in reversed(range(len(group))) if self.ends_sentence(group[i]))
            if end := next(ends, 0):
                block = self._parse(pending + group[:end], number)
                pending, number = [], number + len(block.lines)
                yield block
            pending += group[end:]
        if pending:
            yield self._parse(pending, number)

    def _parse(self, lines: list[str], first: int) -> Block:
        block = Block(lines, [*range(first, first + len(lines))], [], [], {})
        sentence: list[Row] = []
        ends_sentence, split = self.ends_sentence, self.split
        for index, line in enumerate([*lines, ""]):
            if line and not ends_sentence(line):
                if (sentence or not self.is_comment(line)) and (row := split(line, first + index)):
                    if not self.width:
                        self.width, self.first_line = len(row), first + index
                    sentence.append(row)
                    block.places.append(index)
            elif sentence:
                if self._weight is not None:
                    block.weights[len(block.sequences)], self._weight = self._weight, None
                block.sequences.append(sentence)
                sentence = []
        self.opening = self.opening or block.sequences
        return block

    def default_inputs(self, label: int | None) -> list[int]:
        return usable_inputs(self, super().default_inputs(label), label)

    def check_choice(self, block: Block) -> None:
        check_labels(self, block)

    def excerpts(self, block: Block, lines: list[str]) -> tuple[list[str], list[list[str]]]:
        sentences, start = [], 0
        for end in itertools.islice(block.starts(), 1, None):
            # Comments come before a sentence's first token, and empty nodes may follow its last.
            stop = block.places[end - 1] + 1
            while stop < len(lines) and not self.ends_sentence(lines[stop]):
                stop += 1
            sentences.append([*itertools.dropwhile(self.ends_sentence, lines[start:stop]), ""])
            start = stop
        return [], sentences


def rewritten(block: Block, tokens: Iterable[str]) -> list[str]:
    """Return the block's lines, with each token's line replaced by one of ``tokens``."""
    lines = [line if line.strip(" \t") else "" for line in block.lines]
    for index, line in zip(block.places, tokens, strict=True):
        lines[index] = line
    return lines
