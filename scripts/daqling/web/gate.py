"""What every request passes first, the page's websocket too."""

import ipaddress
from collections.abc import Iterable
from urllib.parse import unquote, urlencode, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from daqling.web.access import Person, Role, Tokens

OPERATOR_HEADER = "X-Operator"
_COOKIE_SECONDS = 30 * 86400
_LONGEST_NAME = 60
_HEADERS = {
    # Vue compiles its templates in the browser, which takes the two "unsafe" sources.
    "Content-Security-Policy": "default-src 'self'; script-src 'self' 'unsafe-inline' 'unsafe-eval'; "
    "style-src 'self' 'unsafe-inline'; img-src 'self' data:; object-src 'none'; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_LOGIN = """<!doctype html><html lang="en"><meta name="color-scheme" content="light dark">
<title>daq: token needed</title><link rel="icon" href="data:,">
<body style="font: 16px sans-serif; max-width: 34em; margin: 20vh auto">
<h1>This page needs its token</h1><p>Open a link that <code>daq web</code> or <code>daq run --web</code> printed when it
started, or paste the token from it. A server that was started again has new tokens.</p>
<form action="/"><input name="token" type="password" size="40" aria-label="Token" autofocus>
<button>Open</button></form>"""


def _refusal(status: int, text: str) -> Response:
    return JSONResponse({"detail": text}, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)


class Gate:
    """Lets in those who have a token, and leaves who they are in `scope["person"]`."""

    def __init__(self, app: ASGIApp, tokens: Tokens, port: int, host_names: Iterable[str]) -> None:
        self._app = app
        self._tokens = tokens
        # Browsers do not keep a host's cookies apart by port.
        self._cookie = f"daqling-{port}"
        self._host_names = {"localhost", *(name.lower() for name in host_names)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        request = HTTPConnection(scope)
        answer = self._refuse_other_sites(request) or self._admit(request)
        if answer and scope["type"] == "websocket":
            return await send({"type": "websocket.close", "code": 1008})
        return await (answer or self._app)(scope, receive, send_guarded)

    def _refuse_other_sites(self, request: HTTPConnection) -> Response | None:
        headers = request.headers
        host = headers.get("host", "").lower()
        if not self._is_own(host):
            return _refusal(403, "This server does not go by that name. Start it with --allow-host NAME if it should.")
        is_foreign = headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}")
        is_link = request.scope.get("method") == "GET" and headers.get("sec-fetch-dest") == "document"
        if is_foreign or (headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_link):
            return _refusal(403, "Pages of other sites may not use this server.")
        return None

    def _is_own(self, host: str) -> bool:
        """Another site can point a name of its own at this host, but it cannot pose as an address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._host_names or ipaddress.ip_address(name) is not None
        except ValueError:
            return False

    def _admit(self, request: HTTPConnection) -> Response | None:
        path = request.scope["path"]
        only_reads = request.scope.get("method") in ("GET", "HEAD")
        is_page = only_reads and path in ("/", "/api/docs")
        person = self._tokens.read_cookie(request.cookies.get(self._cookie, ""))
        if is_page and "token" in request.query_params:
            return self._log_in(request, person)
        if "authorization" in request.headers:
            person = self._script(request)
        elif person and not only_reads and "origin" not in request.headers:
            return _refusal(403, "A cookie holds only for this server's own pages. Send the token.")
        if person is None:
            return HTMLResponse(_LOGIN, 401) if is_page else _refusal(401, "Send Authorization: Bearer TOKEN.")
        if person.role is Role.WATCHER and not only_reads and not path.startswith("/_nicegui_ws/"):
            return _refusal(403, "This token is for watching only.")
        request.scope["person"] = person
        return None

    def _script(self, request: HTTPConnection) -> Person | None:
        scheme, _, token = request.headers["authorization"].partition(" ")
        role = self._tokens.role_of(token.strip()) if scheme.lower() == "bearer" else None
        given = request.headers.get(OPERATOR_HEADER, "").encode("latin-1").decode(errors="replace")
        name = " ".join(unquote(given).split())[:_LONGEST_NAME] or "a script"
        return Person(role, f"script:{name}", name) if role else None

    def _log_in(self, request: HTTPConnection, known: Person | None) -> Response:
        """Swaps the token for a cookie, so that it does not stay in the address bar."""
        role = self._tokens.role_of(request.query_params["token"].strip())
        if role is None:
            return HTMLResponse(_LOGIN, 401)
        rest = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])
        response = RedirectResponse(request.scope["path"] + (f"?{rest}" if rest else ""), 303)
        cookie = self._tokens.make_cookie(role, known.key if known else None)
        is_secure = request.scope["scheme"] == "https"
        response.set_cookie(self._cookie, cookie, _COOKIE_SECONDS, httponly=True, samesite="lax", secure=is_secure)
        return response
