"""Schemes of chunk tags: the moves that they allow, and the chunks that they spell."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

_INSIDE, _CLOSING, _ALONE = "IM", "EL", "SU"


def allowed_by_scheme(names: Sequence[str]) -> NDArray[np.bool_]:
    """(K + 2, K): the transitions, the starts and the ends, for BIO, BIOES, BILOU or BMES tags."""
    _require_chunk_tags(names)
    kinds = np.array([name[2:] for name in names])
    goes_on, closes, is_open = (
        np.array([name[0] in letters for name in names])
        for letters in (_INSIDE + _CLOSING, _CLOSING + _ALONE, "B" + _INSIDE)
    )
    must_go_on = is_open & closes.any()  # in BIO, any tag may end a chunk
    moves = np.where(goes_on, is_open[:, None] & (kinds[:, None] == kinds), ~must_go_on[:, None])
    return np.vstack([moves, ~goes_on, ~must_go_on])


def chunks(tags: Sequence[str]) -> list[tuple[int, int, str]]:
    """The start, the stop and the kind of each chunk in one sentence's tags, such as (0, 2, "PER").

    It takes the schemes that `CRF.for_tags` does. A tag that cannot continue a chunk begins one.
    """
    _require_chunk_tags(tags)
    found: list[tuple[int, int, str]] = []
    for step, (before, tag) in enumerate(pairwise(["O", *tags])):
        if tag[0] in _INSIDE + _CLOSING and before[0] in "B" + _INSIDE and before[2:] == tag[2:]:
            found[-1] = found[-1][0], step + 1, tag[2:]
        elif tag != "O":
            found.append((step, step + 1, tag[2:]))
    return found


def _require_chunk_tags(names: Sequence[str]) -> None:
    for name in names:
        if name != "O" and not (name[:1] in tuple("BIMELSU") and name[1:2] in ("", "-", "_")):
            raise ValueError(f'{name!r} is no chunk tag; write "O", "B-PER", "I-PER" and so on')
