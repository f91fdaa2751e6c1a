"""What `prepare` is given: paths, or the records themselves."""

import contextlib
import itertools
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ._errors import InputError


def names_files(items: list[object] | tuple[object, ...]) -> bool:
    """A misspelt path must not pass for a document, so strings are documents only if some have blanks."""
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return False
    strings = [item for item in items if isinstance(item, str)]
    return all(len(item.split()) <= 1 for item in strings) or os.path.exists(strings[0])


def plain(value: object) -> object:
    """For JSON: arrays and their scalars become lists and numbers, and dates and the like text."""
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def json_line(keyword: str, number: int, record: object) -> str:
    if not isinstance(record, str | Mapping):
        raise InputError(
            f"{keyword}: record {number} is a {type(record).__name__}, not a string or a dict", keyword
        )
    try:
        # A data frame has NaN where a value is missing, which is the only value that differs from itself.
        fields = {"text": record} if isinstance(record, str) else record
        known = {name: None if isinstance(one, float) and one != one else one for name, one in fields.items()}
        return json.dumps(known, default=plain) + "\n"
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{keyword}: record {number} cannot be read: {error}", keyword) from None


@contextlib.contextmanager
def as_paths(keyword: str, source: object, near: Path) -> Iterator[object]:
    """Records pass through a file of JSON lines, a record at a time. It lies near the output, since the
    system's temporary folder may be in memory."""
    if hasattr(source, "itertuples"):
        raise InputError(f'{keyword} is a data frame; give its to_dict("records")', keyword)
    if isinstance(source, Mapping):
        raise InputError(f"{keyword} is a dict; give one split of it, or a list of records", keyword)
    is_listed = isinstance(source, list | tuple) and names_files(source)
    if is_listed or isinstance(source, str | bytes) or not isinstance(source, Iterable):
        yield source
        return
    records = iter(source)
    first = list(itertools.islice(records, 1))
    if first and isinstance(first[0], os.PathLike):
        yield sorted([*first, *records])  # A folder's listing has no order of its own.
        return
    beside = next(folder for folder in near.absolute().parents if folder.is_dir())
    with tempfile.TemporaryDirectory(prefix="gptsmith-", dir=beside) as folder:
        path = Path(folder) / f"{keyword}.jsonl"
        with path.open("w", encoding="ascii") as file:
            for number, record in enumerate(itertools.chain(first, records), 1):
                file.write(json_line(keyword, number, record))
        yield path
