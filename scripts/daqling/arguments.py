"""Checks what users' code passes towards a ring, so that a mistake is named in their terms."""

import operator
from typing import Any

import numpy as np


def whole_number(name: str, value: Any, bits: int = 64) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, not {value!r:.80}") from None
    if not 0 <= number < 1 << bits:
        raise ValueError(f"{name} must be from 0 to 2**{bits} - 1, not {number}")
    return number


def checked_stamp(source: object, sequence: object, timestamp: object) -> tuple[int | None, int | None, int | None]:
    return (
        None if source is None else whole_number("source", source, 32),
        None if sequence is None else whole_number("sequence", sequence),
        None if timestamp is None else whole_number("timestamp", timestamp),
    )


def in_a_row(payload: object) -> object:
    """Bytes or an array, as a buffer without gaps."""
    if isinstance(payload, np.ndarray | np.generic):
        if payload.dtype.hasobject:
            raise TypeError("a payload cannot be an array of Python objects")
        return np.ascontiguousarray(payload).reshape(-1).view(np.uint8)
    return payload
