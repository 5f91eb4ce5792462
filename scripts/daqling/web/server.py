"""Puts the page, the REST interface and the gate together."""

import asyncio
import functools
import os
import socket
import time
from collections.abc import Sequence
from pathlib import Path

import uvicorn
from fastapi import Request
from fastapi_offline import FastAPIOffline
from nicegui import app as nicegui_app
from nicegui import background_tasks, run, ui

from daqling import _core
from daqling.web import launch
from daqling.web.access import Tokens
from daqling.web.api import add_api
from daqling.web.desk import Desk
from daqling.web.gate import Gate
from daqling.web.page.page import Page
from daqling.web.poller import SECONDS_BETWEEN_POLLS, Poller

_DESCRIPTION = "Watches and drives one DAQ system. Every request needs `Authorization: Bearer TOKEN`."
_SECONDS_TO_RECONNECT = 60


class Server:
    """There is one in a process, as NiceGUI has one application."""

    def __init__(self, system: str | None, tokens: Tokens) -> None:
        self._tokens = tokens
        self._desk = Desk(Poller(system, functools.partial(launch.keep_off_pinned_cores, os.sched_getaffinity(0))))
        self._pages: list[Page] = []

    def serve(self, listener: socket.socket, host_names: Sequence[str]) -> None:
        """Until SIGINT or SIGTERM."""
        app = FastAPIOffline(
            title="daqling-core",
            version=_core.version,
            description=_DESCRIPTION,
            openapi_url="/api/openapi.json",
            docs_url="/api/docs",
            redoc_url=None,
            static_url="/api/docs-files",
            swagger_ui_parameters={"validatorUrl": None},
            generate_unique_id_function=lambda route: route.name,
        )
        add_api(app, self._desk)
        files = Path(__file__).parent / "page"
        ui.add_head_html(f"<style>{(files / 'page.css').read_text()}</style>", shared=True)
        ui.add_head_html(f"<script>{(files / 'page.js').read_text()}</script>", shared=True)
        ui.page("/")(self._open_page)
        nicegui_app.on_startup(lambda: background_tasks.create(self._refresh_pages()))
        # NiceGUI's pool of processes is never used. Of any other kind, it would still start a helper process.
        run.process_pool_start_method = "fork"
        ui.run_with(
            app,
            title="daq",
            dark=None,
            tailwind=False,
            binding_refresh_interval=None,
            reconnect_timeout=_SECONDS_TO_RECONNECT,
            message_history_length=300,
            gzip_middleware_factory=None,
            show_welcome_message=False,
        )
        app.add_middleware(Gate, self._tokens, listener.getsockname()[1], host_names)
        self._desk.poller.start()
        # An access log would hold the tokens.
        config = uvicorn.Config(
            app, log_level="warning", access_log=False, ws_per_message_deflate=False, timeout_graceful_shutdown=2
        )
        uvicorn.Server(config).run([listener])

    def show_last_state(self) -> None:
        """Before the server leaves with its run, open pages get the final verdict."""
        if any(page.is_connected for page in self._pages):
            self._desk.poller.poll()
            time.sleep(0.5)

    async def _open_page(self, request: Request, view: str = "") -> None:
        self._pages.append(Page(self._desk, request, view))

    async def _refresh_pages(self) -> None:
        """At each poll, and also when that is overdue: a page must then show that it is stale."""
        loop, news = asyncio.get_running_loop(), asyncio.Event()
        self._desk.poller.on_news = lambda: loop.is_closed() or loop.call_soon_threadsafe(news.set)
        while True:
            overdue = loop.call_later(1.2 * SECONDS_BETWEEN_POLLS, news.set)
            await news.wait()
            overdue.cancel()
            news.clear()
            self._pages = [page for page in self._pages if not page.is_gone]
            for page in self._pages:
                if page.is_connected:
                    try:
                        page.refresh()
                    except Exception as error:  # It gets no heartbeat, so it looks stale. The others go on.
                        nicegui_app.handle_exception(error)
