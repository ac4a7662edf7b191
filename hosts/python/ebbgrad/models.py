"""Pretrained language models of the Llama family: generating, fine-tuning and exporting.

A path is a Hugging Face folder or a GGUF file. The options are those of the `ebb` tool.
"""

from __future__ import annotations

import math
import os
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, Self, TypeVar, TypeVarTuple, cast

from . import _core, _dicts
from ._creation import tensor
from ._tensor import Tensor
from ._types import int64

__all__ = ["Evaluation", "LanguageModel", "Piece", "Step", "Tokenizer"]

if not hasattr(_core, "open_lm"):
    raise ImportError(
        "this build of ebbgrad has no language models: install Jansson, zlib, PCRE2 and utf8proc "
        "(libjansson-dev zlib1g-dev libpcre2-dev libutf8proc-dev), and build it again"
    )

_Path = str | os.PathLike[str]
_Ids = Sequence[int] | Tensor
_Messages = Sequence[Mapping[str, str]]
_Number = TypeVar("_Number", int, float)
_Result = TypeVar("_Result")
_Arguments = TypeVarTuple("_Arguments")


class Piece(NamedTuple):
    """A new token, and the characters that it completes."""

    id: int
    text: str


class Step(NamedTuple):
    """A step of fine-tuning. Most have no validation loss."""

    step: int
    steps: int
    loss: float
    tokens: int
    seconds: float
    validation_loss: float | None


class Evaluation(NamedTuple):
    """The mean loss per token, and how many tokens counted."""

    loss: float
    tokens: int


def _positive(name: str, value: _Number | None) -> _Number:
    """The library takes 0 for the default, which here is None."""
    if value is not None and not value > 0:
        raise ValueError(f"{name} must be above 0, not {value!r}")
    return 0 if value is None else value


def _optional_path(path: _Path | None) -> bytes | None:
    encoded = None if path is None else os.fsencode(path)
    if encoded and b"\0" in encoded:
        raise ValueError("embedded null byte")
    return encoded


def _as_tensor(ids: _Ids) -> Tensor:
    if isinstance(ids, Tensor):
        return ids
    return tensor(ids) if len(ids) else tensor([], dtype=int64)


def _as_list(ids: Tensor) -> list[int]:
    return cast(list[int], ids.tolist())


def _adapter_options(
    rank: int | None, alpha: float | None, targets: str | Sequence[str] | None
) -> tuple[int, float, str | None]:
    names = targets if targets is None or isinstance(targets, str) else ",".join(targets)
    return _positive("rank", rank), _positive("alpha", alpha), names


def _warn_of_lost_rows(path: _Path | None, summary: tuple[int, ...]) -> None:
    context, _, _, cut, skipped = summary
    if cut:
        message = f"{path}: {cut} rows exceed the context of {context} tokens, and are cut to it"
        warnings.warn(message, stacklevel=3)
    if skipped:
        warnings.warn(f"{path}: {skipped} rows have no token that counts", stacklevel=3)


class _Turns:
    """A model's long calls let other threads run while they look for Ctrl-C. This keeps those
    threads from changing a model, or its cache, in mid-call."""

    lock = threading.RLock()

    @classmethod
    def take(cls, call: Callable[[*_Arguments], _Result], *arguments: *_Arguments) -> _Result:
        with cls.lock:
            return call(*arguments)

    @classmethod
    def reset(cls) -> None:
        cls.lock = threading.RLock()


os.register_at_fork(after_in_child=_Turns.reset)


class Tokenizer:
    """Gives the ids that the `tokenizers` package would, or refuses the file.

    A special token in a text, such as <|im_end|>, stays text unless `special` is set.
    """

    def __init__(self, path: _Path) -> None:
        self._owner = _core.open_tokenizer(os.fsencode(path))

    def encode(self, text: str, *, special: bool = False, bare: bool = False) -> list[int]:
        """`bare` leaves out what the tokenizer puts around every text, such as its BOS token."""
        return _as_list(_core.tokenize(self._owner, text, special, bare))

    def _chat(self, messages: _Messages, special: bool, prompt: bool) -> tuple[Tensor, Tensor]:
        for message in messages:
            if others := [
                key for key in message if key not in ("role", "content") and message[key]
            ]:
                raise NotImplementedError(
                    f"a message has only a role and a content, and no {others[0]!r}"
                )
        pairs = tuple((message["role"], message["content"]) for message in messages)
        return _core.tokenize_chat(self._owner, pairs, special, prompt)

    def encode_chat(
        self, messages: _Messages, *, generation_prompt: bool = False, special: bool = False
    ) -> list[int]:
        """The ids of `apply_chat_template`, for ChatML and Llama 3's format."""
        return _as_list(self._chat(messages, special, generation_prompt)[0])

    def label_chat(self, messages: _Messages, *, special: bool = False) -> list[int]:
        """Those ids, with -100 outside the assistant's turns."""
        return _as_list(self._chat(messages, special, False)[1])

    def decode(self, ids: _Ids, *, special: bool = False) -> str:
        """The text of the ids. It has special tokens only if `special`."""
        return _core.detokenize(self._owner, _as_tensor(ids), special)


class LanguageModel:
    """A llama, mistral, qwen2 or qwen3 model. Its weights are frozen, and read when they are used.

    It is no nn.Module: the decoder is written in C. It starts in evaluation mode.
    """

    def __init__(self, path: _Path, *, adapter: _Path | None = None) -> None:
        self._lm = _core.open_lm(os.fsencode(path))
        self.tokenizer = Tokenizer.__new__(Tokenizer)
        self.tokenizer._owner = self._lm
        if adapter is not None:
            self.load_adapter(adapter)

    def __call__(self, ids: Tensor, cache: Tensor | None = None) -> Tensor:
        """Ids [batch, length] give float32 logits [batch, length, vocabulary]."""
        return _Turns.take(_core.lm_logits, self._lm, ids, cache)

    def cache(self, batch: int, length: int) -> Tensor:
        """A KV cache. Call the model with `cache[..., :n, :]`, where n counts the new ids too."""
        return _core.lm_cache(self._lm, batch, length)

    def loss(self, ids: _Ids, labels: _Ids | None = None) -> Tensor:
        """The mean cross-entropy of each next token, as in transformers, with few logits held."""
        return _Turns.take(
            _core.lm_loss, self._lm, _as_tensor(ids), None if labels is None else _as_tensor(labels)
        )

    def named_parameters(self) -> Iterator[tuple[str, Tensor]]:
        """By transformers' names. Quantized weights are not among them."""
        return iter(_dicts.unpack(_core.lm_parameters(self._lm)).items())

    def parameters(self) -> Iterator[Tensor]:
        """Only an adapter's need gradients."""
        return (parameter for _, parameter in self.named_parameters())

    def train(self, mode: bool = True) -> Self:
        """Turns dropout on, if the model or its adapter has any."""
        _Turns.take(_core.set_lm_training, self._lm, mode)
        return self

    def eval(self) -> Self:
        """Turns dropout off."""
        return self.train(False)

    def add_adapter(
        self,
        *,
        rank: int | None = None,
        alpha: float | None = None,
        targets: str | Sequence[str] | None = None,
    ) -> None:
        """Adds a LoRA adapter that changes nothing yet."""
        _Turns.take(_core.add_adapter, self._lm, _adapter_options(rank, alpha, targets))

    def load_adapter(self, folder: _Path) -> None:
        """Adds the LoRA adapter in a folder, as PEFT saves it."""
        _Turns.take(_core.transfer_adapter, self._lm, os.fsencode(folder), False)

    def save_adapter(self, folder: _Path) -> None:
        """Saves the adapter as PEFT does."""
        _Turns.take(_core.transfer_adapter, self._lm, os.fsencode(folder), True)

    def stream(
        self,
        prompt: str | _Messages | _Ids,
        *,
        tokens: int | None = None,
        temperature: float = 0.0,
        top_p: float = 1.0,
        seed: int = 0,
        special: bool = False,
    ) -> Iterator[Piece]:
        """Continues a text or ids, or answers a list of messages, a token at a time."""
        if isinstance(prompt, str):
            prompt = _core.tokenize(self._lm, prompt, special, False, True)
        elif not isinstance(prompt, Tensor) and len(prompt) and isinstance(prompt[0], Mapping):
            prompt = self.tokenizer.encode_chat(
                cast(_Messages, prompt), generation_prompt=True, special=special
            )
        generation = _Turns.take(
            _core.begin_generation,
            self._lm,
            _as_tensor(cast(_Ids, prompt)),
            _positive("tokens", tokens),
            temperature,
            _positive("top_p", top_p),
            seed,
        )
        return (
            Piece(*piece) for piece in iter(lambda: _Turns.take(_core.next_piece, generation), None)
        )

    def generate(
        self,
        prompt: str | _Messages | _Ids,
        *,
        tokens: int | None = None,
        temperature: float = 0.0,
        top_p: float = 1.0,
        seed: int = 0,
        special: bool = False,
    ) -> str:
        """The whole text that `stream` would give."""
        pieces = self.stream(
            prompt, tokens=tokens, temperature=temperature, top_p=top_p, seed=seed, special=special
        )
        return "".join(piece.text for piece in pieces)

    def evaluate(
        self, data: _Path, *, context: int | None = None, special: bool = False
    ) -> Evaluation:
        """The loss on a file of plain text or JSON rows."""
        loss, summary = _Turns.take(
            _core.evaluate_lm, self._lm, os.fsencode(data), _positive("context", context), special
        )
        _warn_of_lost_rows(data, summary)
        return Evaluation(loss, summary[2])

    def finetune(
        self,
        data: _Path,
        folder: _Path | None = None,
        *,
        rank: int | None = None,
        alpha: float | None = None,
        targets: str | Sequence[str] | None = None,
        lr: float | None = None,
        epochs: int | None = None,
        steps: int | None = None,
        batch: int | None = None,
        accumulate: int | None = None,
        context: int | None = None,
        validation: _Path | None = None,
        seed: int = 0,
        special: bool = False,
        on_step: Callable[[Step], object] | None = None,
    ) -> list[Step]:
        """Trains the adapter, which it adds if there is none, and gives the steps that it took.

        The folder gets the adapter and a checkpoint, from which a run that was stopped resumes.
        After `distributed.init_process_group` the ranks share the work.
        """
        tuning, own, other = _Turns.take(
            _core.begin_tuning,
            self._lm,
            os.fsencode(data),
            _optional_path(folder),
            _optional_path(validation),
            _adapter_options(rank, alpha, targets),
            _positive("context", context),
            special,
            _positive("lr", lr),
            _positive("epochs", epochs),
            _positive("steps", steps),
            _positive("batch", batch),
            _positive("accumulate", accumulate),
            seed,
        )
        taken = []
        try:
            _warn_of_lost_rows(data, own)
            _warn_of_lost_rows(validation, other)
            while state := _Turns.take(_core.step_tuning, tuning):
                taken.append(Step(*state[:-1], None if math.isnan(state[-1]) else state[-1]))
                if on_step:
                    on_step(taken[-1])
        finally:
            del tuning  # a traceback would keep it, and so the folder's lock
        return taken

    def export(self, path: _Path, *, type: str | None = None, adapter_only: bool = False) -> None:
        """Writes the model with its adapter merged in: a folder, or a file that ends in .gguf."""
        _Turns.take(_core.export_lm, self._lm, os.fsencode(path), type, adapter_only)
