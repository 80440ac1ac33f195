"""Running a Hugging Face encoder. Only this module imports transformers, and it is loaded late."""

import contextlib
import hashlib
import itertools
import os
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from margent._native.types import Ints, Singles

try:
    import huggingface_hub
    import torch
    import transformers
except ImportError as error:
    raise ImportError(
        f"a pretrained encoder needs {error.name}, from margent's extra 'pretrained'. In a "
        "checkout, install it with: pip install '.[pretrained]'"
    ) from None

# Neither code nor pickled weights are ever fetched.
_FILES = ["*.json", "*.txt", "*.model", "model*.safetensors"]
_OTHER_FORMS = ["*/*"]
# A window has at most so many pieces, of which a share on each side is only context.
_WINDOW, _MARGIN = 256, 1 / 8
_BATCH = {"cpu": 1024, "cuda": 16384, "mps": 8192}  # Pieces.
_PROBE = "The Café in 東京 sold 12 cakes."


class _PieceWindow(NamedTuple):
    """A window of pieces, with the range in it of each token from ``first`` on."""

    pieces: Ints
    first: int
    starts: Ints
    stops: Ints


class TransformerEncoder:
    """The first layers of a model. With no ``layers``, those are about two thirds of them."""

    def __init__(self, name: str, layers: int | None, revision: str | None) -> None:
        folder, self.revision = _folder(name, revision)
        safely = {"trust_remote_code": False, "local_files_only": True}
        with _quietly(), _explaining_errors(name):
            config = transformers.AutoConfig.from_pretrained(folder, **safely)
            depth = config.num_hidden_layers
            self.layers = max(3 * depth // 4 - 1, 1) if layers is None else layers
            if self.layers > depth:
                raise ValueError(f"it has {depth} layers, and {layers} were asked for")
            config.num_hidden_layers = max(self.layers, 1)
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **safely)
            model, loaded = transformers.AutoModel.from_pretrained(
                folder, config=config, use_safetensors=True, output_loading_info=True, **safely
            )
            if missing := [key for key in loaded["missing_keys"] if "pooler" not in key]:
                raise ValueError(f"its files lack the weights {min(missing)}")
            if not self._tokenizer.is_fast or len(self._tokenizer) <= len(
                self._tokenizer.all_special_ids
            ):
                raise ValueError("it has no tokenizer that gives its pieces' offsets")
        model = model.get_encoder() if config.is_encoder_decoder else model
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._device = "mps" if torch.backends.mps.is_available() else self._device
        self._model: Any = model.float().eval().to(self._device)
        self.width = int(config.hidden_size)

        whole, bare = (
            self._tokenizer("a", add_special_tokens=x)["input_ids"] for x in (True, False)
        )
        start = whole.index(bare[0])
        self._opening, self._closing = whole[:start], whole[start + len(bare) :]
        # Some models keep two of their positions for padding.
        positions = getattr(config, "max_position_embeddings", _WINDOW + 2) - 2
        self._room = min(_WINDOW, positions) - len(whole) + len(bare)
        self._lock, self._n_done = threading.Lock(), 0

    def checksum(self) -> str:
        """Hash the weights in use and the vocabulary, whichever way they were saved."""
        digests = sorted(
            hashlib.sha256(np.ascontiguousarray(weights.detach().cpu().numpy()).data).hexdigest()
            for name, weights in self._model.named_parameters()
            if "pooler" not in name
        )
        return hashlib.sha256(
            repr((digests, sorted(self._tokenizer.get_vocab().items()))).encode()
        ).hexdigest()

    def probe(self) -> Singles:
        """Compute a few outputs, which show a change in the configuration or the tokenisation."""
        words = _PROBE.split()
        stops = np.cumsum([len(word) + 1 for word in words]) - 1
        return self.encode([_PROBE], [stops - [*map(len, words)]], [stops])[:, :8].copy()

    def encode(
        self, texts: Sequence[str], starts: Sequence[Ints], stops: Sequence[Ints]
    ) -> Singles:
        """Return the mean over the pieces of each token ``texts[n][starts[n][t]:stops[n][t]]``."""
        firsts = [0, *itertools.accumulate(map(len, starts))]
        rows = np.empty((firsts[-1], self.width), np.float32)
        with self._lock, _quietly(), torch.inference_mode():
            windows = [*itertools.chain(*map(self._windows, texts, starts, stops, firsts))]
            windows.sort(key=lambda window: -len(window.pieces))
            shown = {"unit": " tokens", "unit_scale": True, "leave": False, "disable": None}
            with tqdm(desc="Encoding", initial=self._n_done, delay=0.5, **shown) as bar:
                done = 0
                while done < len(windows):
                    count = max(_BATCH[self._device] // (len(windows[done].pieces) + 2), 1)
                    bar.update(self._run(windows[done : (done := done + count)], rows))
            self._n_done += len(rows)
        if not np.isfinite(rows.sum()):
            raise ValueError("the encoder gave numbers that are not finite")
        return rows

    def pieces(self) -> tuple[list[str], Singles, bool, bool]:
        """Return the pieces' texts, with a space before those that start a word, and their rows.

        The flags say whether the tokenizer drops letter case, and accents.
        """
        tokenizer, plain = self._tokenizer, {"clean_up_tokenization_spaces": False}
        table = self._model.get_input_embeddings().weight.detach().cpu().numpy()
        ids = sorted(set(range(min(len(tokenizer), len(table)))) - set(tokenizer.all_special_ids))
        anchor, upper, accented = tokenizer(["a", "A", "á"], add_special_tokens=False)["input_ids"]
        # Decoding after a word shows each tokenizer's mark for the start of one as a space.
        skipped = len(tokenizer.decode(anchor, **plain))
        texts = tokenizer.batch_decode([[*anchor, k] for k in ids], **plain)
        return [text[skipped:] for text in texts], table[ids], upper == anchor, accented == anchor

    def _windows(self, text: str, starts: Ints, stops: Ints, first: int) -> Iterator[_PieceWindow]:
        if not len(starts):
            return
        # The tokenizer refuses lone surrogates.
        text = text.encode("utf-8", "replace").decode()
        cut = self._tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        pieces = np.array(cut["input_ids"] or [self._tokenizer.unk_token_id or 0])
        lows, highs = np.array(cut["offset_mapping"] or [(0, 0)]).T
        margin = int(_MARGIN * self._room) if len(pieces) > self._room else 0
        core = self._room - 2 * margin
        # A token that the tokenizer drops takes its neighbour's piece, and a huge one its first.
        begins = np.minimum(highs.searchsorted(starts, "right"), len(pieces) - 1)
        ends = np.clip(lows.searchsorted(stops), begins + 1, begins + core)
        t = 0
        while t < len(starts):
            end = int(ends.searchsorted(begins[t] + core, "right"))
            low = max(begins[t] - margin, 0)
            yield _PieceWindow(
                pieces[low : low + self._room], first + t, begins[t:end] - low, ends[t:end] - low
            )
            t = end

    def _run(self, windows: list[_PieceWindow], rows: Singles) -> int:
        """Fill in the rows of a batch's tokens, and return how many there are."""
        runs = [[*self._opening, *window.pieces.tolist(), *self._closing] for window in windows]
        ids = np.full((len(runs), len(runs[0])), self._tokenizer.pad_token_id or 0)
        mask = np.arange(ids.shape[1]) < np.array([*map(len, runs)])[:, None]
        ids[mask] = np.concatenate(runs)
        inputs = {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
        output = self._model(**{k: torch.from_numpy(x).to(self._device) for k, x in inputs.items()})
        states = output.last_hidden_state[:, len(self._opening) :].cpu().numpy()
        for (_, first, starts, stops), hidden in zip(windows, states, strict=True):
            indices = np.arange(len(hidden))
            picks = ((indices >= starts[:, None]) & (indices < stops[:, None])).astype(np.float32)
            means = torch.from_numpy(picks / picks.sum(1, keepdims=True)) @ torch.from_numpy(hidden)
            rows[first : first + len(starts)] = means.numpy()
        return sum(len(window.starts) for window in windows)


def _folder(name: str, revision: str | None) -> tuple[str, str | None]:
    """Return the folder of the model's files, and their commit if they come from the hub."""
    if os.path.isdir(name):
        return name, None
    try:
        folder = huggingface_hub.snapshot_download(
            name, revision=revision, allow_patterns=_FILES, ignore_patterns=_OTHER_FORMS
        )
    except Exception as error:  # Its errors depend on its version and its HTTP client.
        reason = str(error).strip().partition("\n")[0]
        raise OSError(
            f"the encoder {name!r} is not a folder, and Hugging Face did not give it: {reason}"
        ) from error
    return str(folder), Path(folder).name


@contextlib.contextmanager
def _explaining_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, AttributeError, RuntimeError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise ValueError(
            f"the encoder {name!r} cannot be used: {reason.rstrip('.')}. It must have its weights "
            "as safetensors, and need no code of its own."
        ) from error


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Silence the reports of layers that are left out, and of texts longer than the window."""
    logging: Any = transformers.utils.logging
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
