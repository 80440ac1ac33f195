"""The most that margent takes of each kind of thing. docs/limits.md lists them for users.

Each is far above real needs, and is there so that a wrong or hostile file is refused at once.
"""

MAX_LINE = 1 << 24
MAX_DOCUMENT = 1 << 28
MAX_TERM = 1_000
MAX_DEPTH = 32
MAX_NESTING = 64
MAX_LABELS = 10_000
MAX_RECORDED_COLUMNS = 128
MAX_COLUMNS = 1_000
MAX_DIMENSIONS = 1_000
MAX_UNLABELLED_COLUMNS = 5_000
MAX_REACH = 100
MAX_TEMPLATE = 1 << 20
MAX_PIECES = 100_000
MAX_WEIGHTS = 2**32 - 1
MAX_HEADER = 1 << 26
# From this many tokens on, a model keeps no word that occurred once. With fewer, most words do.
FEWEST_TO_FORGET = 500
# Far enough below overflow that sums along any sample stay finite.
LARGEST_SCORE = 1e290


def check_label_count(count: int, what: str = "labels") -> None:
    if count > MAX_LABELS:
        hint = " Were words or measurements taken for the labels?" if what == "labels" else ""
        raise ValueError(f"there are {count:,} {what}, and the limit is {MAX_LABELS:,}.{hint}")
