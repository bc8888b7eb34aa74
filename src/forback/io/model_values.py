"""Check the values in a model file. Each comes with its key, such as `emissions.means[1]`."""

import math
import os
import re
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from functools import cached_property
from typing import Any, NoReturn

from forback.io.model_text import MINUS_INFINITY, Flaw, spelt
from forback.parameters import Names, distinct, listing

_NUMBERS = {int, float}
_SURROGATE = re.compile("[\ud800-\udfff]")  # UTF-8 cannot hold one


@contextmanager
def blaming(place: str | os.PathLike[str]) -> Iterator[None]:
    """Begin a refusal with the name of a file or a key."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{os.fspath(place)}: {error}") from None


def refuse(value: Any, key: str, expected: str) -> NoReturn:
    if isinstance(value, Flaw):
        raise ValueError(f"{key} {value.complaint}")
    raise ValueError(f"{key} is {shown(value)}, but must be {expected}")


def shown(value: Any) -> str:
    if isinstance(value, list | dict) and value:
        return "a list" if isinstance(value, list) else "an object"
    text = spelt(value).encode(errors="backslashreplace").decode()
    return text if len(text) <= 60 else f"{text[:60]}..."


def _suggestion(word: Any, known: Collection[str]) -> str:
    nearest = isinstance(word, str) and get_close_matches(word[:60].lower(), known, 1)
    return f'; did you mean "{nearest[0]}"?' if nearest else ""


def tag(value: Any, key: str, word: str, known: Collection[str]) -> str:
    """The entry that says what an object is, and so which other keys it takes."""
    choices = " or ".join(map(spelt, known)) if len(known) < 3 else ", ".join(map(spelt, known))
    if not isinstance(value, dict):
        refuse(value, key, f'an object, in {{ }}, with a "{word}"')
    if word not in value:
        typos = [shown(other) for other in list(value)[:20] if _suggestion(other, [word])]
        cure = f"write it in place of {typos[0]}" if typos else f"add it, as {choices}"
        raise ValueError(f'{key} lacks "{word}"; {cure}')
    if not isinstance(found := value[word], str) or found not in known:
        refuse(found, f"{key}.{word}", choices + _suggestion(found, known))
    return found


def fields(
    value: Any, key: str, required: Collection[str], optional: Collection[str] = ()
) -> dict[str, Any]:
    """An object with the required keys, and no others but the optional ones."""
    if not isinstance(value, dict):
        refuse(value, key, "an object, in { }")
    known = [*required, *optional]
    for word in value:
        if word not in known:
            cure = _suggestion(word, known) or f"; its keys can be {', '.join(known)}"
            raise ValueError(f"{key} has the unknown key {shown(word)}{cure}")
        if word in optional and value[word] is None:
            raise ValueError(f'{key} has null for "{word}"; give it a value, or leave the key out')
    if absent := [word for word in required if word not in value]:
        raise ValueError(f"{key} lacks {', '.join(map(spelt, absent))}; add it")
    return value


def each(value: Any, key: str, check: Callable[[Any, str], Any]) -> list[Any]:
    if not isinstance(value, list):
        refuse(value, key, "a list, in [ ]")
    return [check(entry, f"{key}[{place}]") for place, entry in enumerate(value)]


def text(value: Any, key: str) -> str:
    if not isinstance(value, str) or _SURROGATE.search(value):
        refuse(value, key, "Unicode text, in double quotes")
    return value


def flag(value: Any, key: str) -> bool:
    if not isinstance(value, bool):
        refuse(value, key, "true or false")
    return value


def count(value: Any, key: str, least: int = 0) -> int:
    if type(value) is not int or value < least:
        refuse(value, key, f"a whole number from {least} up, without quotes or a point")
    return value


def number(value: Any, key: str) -> float:
    if type(value) not in _NUMBERS:
        refuse(value, key, "a number, such as 0.5" + ", without quotes" * isinstance(value, str))
    try:
        if math.isfinite(value):
            return float(value)
    except OverflowError:
        pass
    raise ValueError(f"{key} is beyond the range of a float; write a smaller number")


def logarithm(value: Any, key: str) -> float:
    return -math.inf if value == MINUS_INFINITY else number(value, key)


def is_name(value: Any) -> bool:
    if type(value) is str:
        return not _SURROGATE.search(value)
    return type(value) in (int, bool) or (type(value) is float and math.isfinite(value))


def name(value: Any, key: str) -> Hashable:
    if not is_name(value):
        refuse(value, key, "a name: Unicode text, a finite number, true or false")
    return value


def names(value: Any, key: str) -> Names:
    return distinct(each(value, key, name), key)


class Axis:
    """The states or the symbols, as the keys of objects."""

    def __init__(self, owner: dict[str, Any], word: str, prefix: str = "") -> None:
        self._key = prefix + word
        self.names = names(owner[word], self._key) if word in owner else ()

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, own in enumerate(self.names):
            places.setdefault(own if isinstance(own, str) else spelt(own), []).append(place)
        return places

    def named(self, words: Collection[str], key: str) -> dict[Hashable, str]:
        """An object's keys by name, in the list's order. Alone they show neither order nor type."""
        if not self.names:
            raise ValueError(
                f"{key} is an object, so {self._key} must list the names in order; add that list, "
                f"with {', '.join(map(shown, list(words)[:8])) or 'each name'} and any others"
            )
        for word in words:
            if len(found := self._places.get(word, ())) != 1:
                cure = (
                    f"spells two of {self._key}; write a list in place of the object"
                    if found
                    else f"is not among {self._key} ({listing(self.names)}); correct it"
                )
                raise ValueError(f"{key} has the key {shown(word)}, which {cure}")
        ordered = sorted((self._places[word][0], word) for word in words)
        return {self.names[place]: word for place, word in ordered}


def numbers(value: Any, key: str, *axes: Axis, check: Callable[[Any, str], float] = number) -> Any:
    """A number or nested lists of them. The first levels may be objects, if they have `axes`."""
    if isinstance(value, dict) and axes:
        words = axes[0].named(value, key).items()
        return {own: numbers(value[w], f"{key}[{shown(w)}]", *axes[1:]) for own, w in words}
    if not isinstance(value, list):
        return check(value, key)
    if set(map(type, value)) <= _NUMBERS:
        return value  # the constructors check the range
    rows = each(value, key, lambda row, at: numbers(row, at, *axes[1:], check=check))
    lengths = {k: _length(row) for k, row in enumerate(rows) if not isinstance(row, dict)}
    first = next(iter(lengths), 0)
    for k, length in lengths.items():
        if length != lengths[first]:
            raise ValueError(
                f"{key}[{k}] is {length}, but {key}[{first}] is {lengths[first]}; make them alike"
            )
    return rows


def _length(row: Any) -> str:
    return f"a list of {len(row)}" if isinstance(row, list) else "a number"
