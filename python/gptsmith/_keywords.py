"""Python's values as the text that the library's settings parse."""

import numbers
import os
from collections.abc import Iterable, Mapping

from ._errors import InputError

Text = str | os.PathLike[str]
Value = bool | int | float | Text | Iterable[Text] | Mapping[str, float] | None
Keywords = dict[str, list[bytes]]


def encode_text(keyword: str, text: object) -> bytes:
    if not isinstance(text, str):
        raise InputError(f"{keyword} must be a string, not {type(text).__name__}", keyword)
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError as error:
        raise InputError(f"{keyword}: {error}", keyword) from None


def encode_value(keyword: str, value: object) -> bytes:
    if isinstance(value, os.PathLike):
        value = os.fsdecode(value)
    elif getattr(value, "shape", None) == () and hasattr(value, "item"):  # A scalar of numpy or torch.
        value = value.item()
    if isinstance(value, bool):
        return b"true" if value else b"false"
    if isinstance(value, numbers.Real):
        try:
            return str(value).encode()
        except ValueError:
            raise InputError(f"{keyword} is too large", keyword) from None
    if not isinstance(value, str):
        raise InputError(f"{keyword} cannot be a {type(value).__name__}", keyword)
    if "\0" in value:  # The system would take it for the end of a path.
        raise InputError(f"{keyword} holds a null character", keyword)
    return encode_text(keyword, value)


def encode_keywords(settings: Mapping[str, object]) -> Keywords:
    """None leaves a keyword out, a list repeats it, and a dict gives NAME=VALUE for each of its items."""
    keywords = {}
    for keyword, value in settings.items():
        if isinstance(value, Mapping):
            values = [b"=".join(encode_value(keyword, part) for part in item) for item in value.items()]
        elif (
            isinstance(value, Iterable)
            and not isinstance(value, str | bytes)
            and getattr(value, "shape", 1) != ()
        ):
            values = [encode_value(keyword, one) for one in value]
        else:
            values = [] if value is None else [encode_value(keyword, value)]
        if values:
            keywords[keyword.encode(errors="replace").decode()] = values
    return keywords
