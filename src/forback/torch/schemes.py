"""The moves that a scheme of chunk tags allows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_INSIDE, _CLOSING, _ALONE = "IM", "EL", "SU"


def allowed_by_scheme(names: Sequence[str]) -> NDArray[np.bool_]:
    """(K + 2, K): the transitions, the starts and the ends, for BIO, BIOES, BILOU or BMES tags."""
    for name in names:
        if name != "O" and not (name[:1] in tuple("BIMELSU") and name[1:2] in ("", "-", "_")):
            raise ValueError(f'{name!r} is no chunk tag; write "O", "B-PER", "I-PER" and so on')
    kinds = np.array([name[2:] for name in names])
    goes_on, closes, is_open = (
        np.array([name[0] in letters for name in names])
        for letters in (_INSIDE + _CLOSING, _CLOSING + _ALONE, "B" + _INSIDE)
    )
    must_go_on = is_open & closes.any()  # in BIO, any tag may end a chunk
    moves = np.where(goes_on, is_open[:, None] & (kinds[:, None] == kinds), ~must_go_on[:, None])
    return np.vstack([moves, ~goes_on, ~must_go_on])
