"""A made-up format, as a new one is written: ``word/TAG`` lines, and a full stop after each run."""

from margent._formats.tokens.lines import LineFile, rewritten


class WordTagFile(LineFile):
    title = "word/TAG"
    suffixes = (".wt",)
    names = ("WORD", "TAG")

    @staticmethod
    def recognises(first, head):
        return first == "%wordtags"

    @staticmethod
    def ends_sentence(line):
        return line in ("", ".")

    def split(self, line, number):
        if line.startswith("%"):
            return []
        if line.count("/") != 1:
            raise ValueError(f"{self.place(number)}: expected word/TAG")
        return line.split("/")

    def with_labels(self, block, labels, classes):
        pairs = zip(block.rows(), labels, strict=True)
        return rewritten(block, (f"{row[0]}/{label}" for row, label in pairs))
