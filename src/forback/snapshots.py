"""A stream's state as plain numbers, lists and dicts, which `json` can write."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from forback.engine.arithmetic import Wide
from forback.engine.online import Online
from forback.parameters import Names, require_count

_VERSION = 1


def take(online: Online, states: Names) -> dict[str, Any]:
    arrays = {name: array.tolist() for name, array in _arrays(online).items()}
    counts = {"lag": online.lag, "steps": online.steps, "total": [online.total, online.lost]}
    return {"version": _VERSION, "states": list(map(str, states)), **counts, **arrays}


def lag_of(snapshot: Any) -> int:
    if not isinstance(snapshot, Mapping) or snapshot.get("version") != _VERSION:
        raise ValueError(
            f"resume must be a stream's snapshot(), in format {_VERSION}; a later format needs a "
            "later forback"
        )
    return require_count(snapshot.get("lag"), "the snapshot's lag", 0)


def restore(online: Online, states: Names, snapshot: Mapping[str, Any]) -> None:
    """Raises KeyError, TypeError or ValueError if the snapshot does not fit."""
    if snapshot["states"] != list(map(str, states)):
        raise ValueError("it has other states")
    for name, array in _arrays(online).items():
        saved = np.array(snapshot[name], float)
        if saved.shape != array.shape and (saved.size or array.size):
            raise ValueError(f"its {name} has shape {saved.shape}, not {array.shape}")
        array[:] = saved.reshape(array.shape)
    for numbers in online.message, online.filtered:
        if not ((numbers["mantissa"] > 0).all() and (Wide.logs(numbers) < 1).all()):
            raise ValueError("it holds a weight that is no probability")
    online.steps = require_count(snapshot["steps"], "its count of steps", 0)
    online.total, online.lost = map(float, snapshot["total"])
    online.rebuild()


def _arrays(online: Online) -> dict[str, Any]:
    """Views. Each weight is a mantissa and then its power of two."""
    arrays = {"message": online.message.view(float), "filtered": online.filtered.view(float)}
    return (
        arrays | {"rows": online.rows} | ({} if online.moves is None else {"moves": online.moves})
    )
