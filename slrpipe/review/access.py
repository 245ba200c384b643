"""Admit only the requests that have the token, a loopback `Host`, and no foreign `Origin`."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK_ADDRESS = "127.0.0.1"
TOKEN_BYTES = 24
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; media-src blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
RESPONSE_HEADERS = {
    "Content-Security-Policy": CONTENT_SECURITY_POLICY,
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}
FORBIDDEN_MESSAGE = "Forbidden. Open the URL that `slrpipe review` printed: it changes at every start."


class AccessControl:
    """An ASGI application that serves `app` below `/TOKEN/`.

    A browser's command line is visible to the machine's other users, so it gets a launch path in place of the token.
    That path redirects once.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app, self._token = app, secrets.token_urlsafe(TOKEN_BYTES)
        self._launch_token: str | None = None
        # Any port is allowed, for an SSH tunnel. DNS rebinding needs another host name.
        self._check_host = TrustedHostMiddleware(self._check_token, [LOOPBACK_ADDRESS, "localhost"])

    @property
    def page_path(self) -> str:
        return f"/{self._token}/"

    def create_launch_path(self) -> str:
        self._launch_token = secrets.token_urlsafe(TOKEN_BYTES)
        return f"/{self._launch_token}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(RESPONSE_HEADERS)
            await send(message)

        await self._check_host(scope, receive, send_with_headers)

    async def _check_token(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._select_app(scope)(scope, receive, send)

    def _select_app(self, scope: Scope) -> ASGIApp:
        headers, (token, separator, _) = Headers(scope=scope), scope["path"].removeprefix("/").partition("/")
        if headers.get("origin") in (None, f"http://{headers['host']}"):
            if secrets.compare_digest(token.encode(), self._token.encode()):
                scope["root_path"] = f"/{self._token}"
                return self._app if separator else RedirectResponse(self.page_path)
            if self._launch_token and secrets.compare_digest(token.encode(), self._launch_token.encode()):
                self._launch_token = None
                return RedirectResponse(self.page_path)
        return PlainTextResponse(FORBIDDEN_MESSAGE, 403)
