"""A model in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Literal, overload

from . import _core
from ._errors import InputError
from ._keywords import Text, Value, encode_keywords, encode_text, encode_value
from ._session import Session

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Messages = Iterable[Mapping[str, str]]


def encode_messages(messages: Messages) -> list[tuple[bytes, bytes]]:
    try:
        return [
            (encode_text("role", one["role"]), encode_text("content", one["content"])) for one in messages
        ]
    except (KeyError, TypeError, IndexError):
        raise InputError(
            "messages must be a list of dicts, each with a role and content", "messages"
        ) from None


class Model:
    """What `load` gives. Threads may share one, and their calls take turns."""

    def __init__(self, model: Text, *, progress: bool = True, **settings: Value) -> None:
        name, keywords, session = encode_value("model", model), encode_keywords(settings), Session(progress)
        self._progress = progress
        self._core = session.call(lambda: _core.load(session.channel, name, keywords))

    def __repr__(self) -> str:
        return f"<gptsmith.Model of {self._core.describe()}>"

    def _write(self, work: Callable[[_core.Channel], bytes], stream: bool) -> str | Iterator[str]:
        session = Session(self._progress)
        if stream:
            return session.stream(lambda: work(session.channel))
        return session.call(lambda: work(session.channel)).decode(errors="replace")

    def _read(
        self, work: Callable[[_core.Channel, bytes], NDArray[np.float32]], text: str
    ) -> NDArray[np.float32]:
        session, encoded = Session(self._progress), encode_text("text", text)
        return session.call(lambda: work(session.channel, encoded))

    @overload
    def generate(self, prompt: str = "", *, stream: Literal[False] = False, **settings: Value) -> str: ...
    @overload
    def generate(self, prompt: str = "", *, stream: Literal[True], **settings: Value) -> Iterator[str]: ...
    def generate(self, prompt: str = "", *, stream: bool = False, **settings: Value) -> str | Iterator[str]:
        """The continuation of the prompt, or with `stream` its pieces as they are made.

        The settings are those of `sample`: tokens, stop, seed, temperature, top_k, top_p, min_p and
        repetition_penalty.
        """
        text, keywords = encode_text("prompt", prompt), encode_keywords(settings)
        return self._write(lambda channel: self._core.generate(channel, text, keywords), stream)

    @overload
    def chat(self, messages: Messages, *, stream: Literal[False] = False, **settings: Value) -> str: ...
    @overload
    def chat(self, messages: Messages, *, stream: Literal[True], **settings: Value) -> Iterator[str]: ...
    def chat(self, messages: Messages, *, stream: bool = False, **settings: Value) -> str | Iterator[str]:
        """The reply to a conversation of {"role": ..., "content": ...} that ends with the user's turn.

        The settings are those of `chat`: chat_template, tokens, seed, temperature, top_k, top_p, min_p and
        repetition_penalty.
        """
        turns, keywords = encode_messages(messages), encode_keywords(settings)
        return self._write(lambda channel: self._core.chat(channel, turns, keywords), stream)

    def score(self, text: str) -> NDArray[np.float32]:
        """The log-probability of each token but the first."""
        return self._read(self._core.score, text)

    def logits(self, text: str) -> NDArray[np.float32]:
        """[tokens, vocabulary]. Row i predicts token i + 1."""
        return self._read(self._core.logits, text)

    def hidden_states(self, text: str) -> NDArray[np.float32]:
        """[tokens, width], after the final norm."""
        return self._read(self._core.hidden_states, text)

    def tensors(self) -> dict[str, NDArray[np.float32]]:
        """The weights, read-only, by their names in the model's file.

        Those that it holds in f32 on the CPU are views, which keep the model alive. Others are copies.
        """
        return self._core.tensors()


def load(model: Text, *, progress: bool = True, **settings: Value) -> Model:
    """Opens a model folder, a checkpoint, a run or a hub name.

    The settings are those of `sample` that choose where it computes: device, precision, threads, kernels and
    weights.
    """
    return Model(model, progress=progress, **settings)
