"""The two tokens, and who a request comes from."""

import hmac
import os
import re
import secrets
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

from daqling._core import Error

OPERATOR_VARIABLE = "DAQLING_WEB_TOKEN"
WATCHER_VARIABLE = "DAQLING_WEB_WATCH_TOKEN"


class Role(StrEnum):
    OPERATOR = "operator"
    WATCHER = "watcher"


@dataclass
class Person:
    """A browser, or a script under the name that it gives."""

    role: Role
    key: str
    name: str


def _same(a: str, b: str) -> bool:
    return hmac.compare_digest(a.encode(errors="replace"), b.encode(errors="replace"))


@dataclass(frozen=True)
class Tokens:
    operator: str = field(repr=False)
    watcher: str = field(repr=False)

    @classmethod
    def from_environment(cls) -> Self:
        """A token that the environment does not give is made up."""
        tokens = {name: os.environ.get(name) or secrets.token_hex(24) for name in (OPERATOR_VARIABLE, WATCHER_VARIABLE)}
        for name, token in tokens.items():
            if not re.fullmatch(r"[\w.~-]{16,}", token, re.ASCII):
                raise Error(
                    f"{name} must be at least 16 letters, digits or -_.~ long. `openssl rand -hex 24` makes one."
                )
        if tokens[OPERATOR_VARIABLE] == tokens[WATCHER_VARIABLE]:
            raise Error(f"{OPERATOR_VARIABLE} and {WATCHER_VARIABLE} must differ.")
        return cls(*tokens.values())

    def role_of(self, token: str) -> Role | None:
        return next((role for role in Role if _same(token, self._token(role))), None)

    def make_cookie(self, role: Role, browser: str | None = None) -> str:
        """It is signed with the token, so it holds as long as that does, and does not give it away."""
        browser = browser or secrets.token_hex(8)
        return f"{browser}.{hmac.digest(self._token(role).encode(), browser.encode(), 'sha256').hex()}"

    def read_cookie(self, cookie: str) -> Person | None:
        browser = cookie.partition(".")[0]
        for role in Role:
            if re.fullmatch("[0-9a-f]{16}", browser) and _same(cookie, self.make_cookie(role, browser)):
                return Person(role, browser, f"{role} {browser[:4]}")
        return None

    def _token(self, role: Role) -> str:
        return self.operator if role is Role.OPERATOR else self.watcher
