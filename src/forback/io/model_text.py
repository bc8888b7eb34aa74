"""A model file's text: strict JSON within limits, with a matrix row on each line."""

import io
import json
import os
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np

MOST_BYTES = 256 << 20
MOST_LEVELS = 16
MINUS_INFINITY = "-inf"

spelt = json.JSONEncoder(ensure_ascii=False).encode


class Flaw(NamedTuple):
    """Takes the place of an invalid value, so that whoever reads it can name its key."""

    complaint: str


def text_in(file: BinaryIO) -> str:
    _require_size(os.fstat(file.fileno()).st_size)
    data = file.read(MOST_BYTES + 1)
    _require_size(len(data))  # a pipe has no size until it is read
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8 text; save the file as UTF-8 JSON") from None


def parsed(text: str) -> Any:
    if not text or text.isspace():
        raise ValueError("the file is empty; save the model again")
    too_deep = f"lists and objects nest more than {MOST_LEVELS} deep; remove the extra levels"
    try:
        document = json.loads(text, object_pairs_hook=_object, parse_constant=_constant)
    except json.JSONDecodeError as error:
        raise ValueError(_explained(error)) from None
    except RecursionError:
        raise ValueError(too_deep) from None
    except ValueError:
        raise ValueError("a number has thousands of digits; shorten it") from None
    level = [[document]]
    for _ in range(MOST_LEVELS + 1):
        contents = (x.values() if isinstance(x, dict) else x for x in level)
        level = [x for values in contents for x in values if type(x) in (list, dict)]
    if level:
        raise ValueError(too_deep)
    return document


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for key, value in pairs:
        entries[key] = Flaw("is given twice; keep one") if key in entries else value
    return entries


def _constant(word: str) -> Flaw:
    cure = f', or "{MINUS_INFINITY}" for a logit intercept' * (word == "-Infinity")
    return Flaw(f"is {word}, which JSON does not allow; write a finite number{cure}")


def _explained(error: json.JSONDecodeError) -> str:
    place = f"line {error.lineno}, column {error.colno}"
    if not (rest := error.doc[error.pos : error.pos + 20].splitlines()):
        return f"the file stops short at {place}; close its brackets, or save the model again"
    return (
        f"{place} is not JSON, at {rest[0]!r} ({error.msg.removesuffix(' at')}). Use straight "
        "double quotes, numbers such as 0.5, commas only between entries, and no comments"
    )


def laid_out(document: dict[str, Any]) -> str:
    """A tuple or an array's row takes one line. Dicts, lists and iterators take one an entry."""
    text, size = io.StringIO(), 1
    for piece in _pieces(document, "\n"):
        _require_size(size := size + len(piece.encode()))
        text.write(piece)
    return text.getvalue() + "\n"


def _pieces(value: Any, margin: str) -> Iterator[str]:
    if isinstance(value, np.ndarray) and value.ndim == 1:
        yield spelt(value.tolist()).replace("-Infinity", f'"{MINUS_INFINITY}"')
    elif isinstance(value, dict | list | np.ndarray | Iterator):
        keyed, inner, count = isinstance(value, dict), margin + "  ", 0
        yield "{" if keyed else "["
        for count, entry in enumerate(value, 1):
            yield "," * (count > 1) + inner + (f"{spelt(entry)}: " if keyed else "")
            yield from _pieces(value[entry] if isinstance(value, dict) else entry, inner)
        yield margin * (count > 0) + ("}" if keyed else "]")
    else:
        yield spelt(value)


def _require_size(size: int) -> None:
    if size > MOST_BYTES:
        raise ValueError(
            f"a model file holds at most {MOST_BYTES >> 20} MiB, and this one is larger; use "
            "sparse transitions, or keep the model's arrays with numpy.savez"
        )
