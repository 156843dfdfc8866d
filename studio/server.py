"""A server that only this machine's own pages can use. It has no route to a file: pictures come from memory."""

import io
import logging
import os
import secrets
import signal
import socket
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress

import uvicorn
from fastapi import FastAPI, Response
from nicegui import ui
from PIL import Image
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from muntin.files.errors import InputError, require

log = logging.getLogger(__name__)

KEPT = 200
_pictures: dict[str, bytes] = {}
_lock = threading.Lock()


def address_of(picture: Image.Image, side: int) -> str:
    """Where the page can load this picture, within `side` pixels. The last few hundred stay there."""
    small = picture.copy()
    small.thumbnail((side, side), reducing_gap=2)
    small.info = {}
    small.save(packed := io.BytesIO(), "JPEG", quality=92)
    with _lock:
        _pictures[name := secrets.token_hex(12)] = packed.getvalue()
        if len(_pictures) > KEPT:
            del _pictures[next(iter(_pictures))]
    return f"/picture/{name}"


class OwnSiteOnly:
    """Refuses a request or websocket that names another host, as after DNS rebinding, or that another site made."""

    def __init__(self, app: ASGIApp, port: int) -> None:
        self.app = app
        self.hosts = {f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")}

    def allows(self, headers: Headers) -> bool:
        hosts = headers.getlist("host")
        if len(hosts) != 1 or hosts[0].lower() not in self.hosts:
            return False
        followed_link = headers.get("sec-fetch-dest") == "document"
        own = headers.get("sec-fetch-site") in (None, "none", "same-origin") or followed_link
        return own and all(origin.removeprefix("http://") in self.hosts for origin in headers.getlist("origin"))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def unframed(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(
                    {"X-Frame-Options": "DENY", "Cross-Origin-Resource-Policy": "same-origin"}
                )
            await send(message)

        if scope["type"] == "lifespan" or self.allows(Headers(scope=scope)):
            await self.app(scope, receive, unframed)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await Response("The studio answers only its own page.", 403, media_type="text/plain")(scope, receive, send)


def listen(port: int) -> socket.socket:
    """Take the port before any long work, so that a busy one is reported at once."""
    require(0 <= port < 2**16, "--port must be from 0 to 65535")
    try:
        listening = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(f"port {port}: {os.strerror(error.errno or 0)}; choose another with --port") from None
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening


def serve(page: Callable[[], object], listening: socket.socket, browser: bool) -> None:
    """Serve one page until Ctrl-C."""
    app, port = FastAPI(openapi_url=None), listening.getsockname()[1]

    @app.get("/picture/{name}")
    async def picture(name: str) -> Response:
        content = _pictures.get(name)
        return Response(content, 200 if content else 404, {"Cache-Control": "private, max-age=3600"}, "image/jpeg")

    ui.page("/", response_timeout=120)(page)
    options = {"tailwind": False, "gzip_middleware_factory": None, "show_welcome_message": False}
    ui.run_with(app, title="Muntin studio", favicon="🪟", reconnect_timeout=60, **options)  # type: ignore[arg-type]
    log.info("Open http://127.0.0.1:%d/ and stop with Ctrl-C", port)
    if browser:
        threading.Thread(target=webbrowser.open, args=(f"http://127.0.0.1:{port}/",), daemon=True).start()
    config = uvicorn.Config(
        OwnSiteOnly(app, port), log_level="warning", timeout_graceful_shutdown=1, ws_per_message_deflate=False
    )
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listening])
