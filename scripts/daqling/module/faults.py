"""How an exception from a module's code is told."""

import traceback
from pathlib import Path

from daqling._core import Error

_OWN_CODE = str(Path(__file__).parent)
# The report has room for 4096 bytes.
_LONGEST_HEADLINE, _LONGEST_TRACEBACK = 900, 3000


class PlainError(Error):
    """One whose message says it all."""


def describe(error: BaseException) -> str:
    """A line that names it, and then its traceback without the framework's own calls."""
    told = traceback.TracebackException.from_exception(error)
    told.stack[:] = [frame for frame in told.stack if not frame.filename.startswith((_OWN_CODE, "<frozen "))]
    is_plain = isinstance(error, PlainError) or (isinstance(error, Error) and not told.stack)
    message = str(told).strip().partition("\n")[0]
    headline = message if isinstance(error, Error) else f"{type(error).__name__}: {message}".removesuffix(": ")
    if is_plain:
        return _encoded(str(told))[:_LONGEST_TRACEBACK].decode(errors="ignore")
    details = _encoded("".join(told.format()).rstrip())
    if details == _encoded(headline):
        return details[:_LONGEST_TRACEBACK].decode(errors="ignore")
    if len(details) > _LONGEST_TRACEBACK:
        details = b"..." + details[-_LONGEST_TRACEBACK:]
    return (_encoded(headline)[:_LONGEST_HEADLINE] + b"\n" + details).decode(errors="ignore")


def _encoded(text: str) -> bytes:
    return text.replace("\0", "").encode(errors="replace")
