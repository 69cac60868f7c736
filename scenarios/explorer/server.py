"""Serves the explorer to a browser on this computer, and to nothing else."""

import asyncio
import contextlib
import io
import secrets
import tempfile
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from pathlib import Path
from typing import Any

from bokeh.document import Document
from bokeh.server.server import BaseServer
from bokeh.server.tornado import BokehTornado
from bokeh.settings import settings
from tornado import httpserver, httputil, ioloop, netutil, web

from .page import TEXTS, Page, text_block
from .recipes import Model, Recipe, script
from .runs import MODEL_ERRORS, described
from .session import Session

_LOOPBACK = "127.0.0.1"
_WATCH_MS = 500


class Explorer:
    """Each tab has a session of its own. `load` gives what a newly opened tab starts from."""

    def __init__(self, load: Callable[[], tuple[Model, Recipe]]) -> None:
        self._load = load
        #: One thread does all the simulating, so that the server is always free to answer.
        self.worker = ThreadPoolExecutor(1, "explorer")
        #: By the secret in the address of their downloads.
        self.pages: dict[str, Page] = {}

    def open(self, document: Document) -> None:
        try:
            session = Session(*self._load())
        except MODEL_ERRORS as error:
            message = text_block("messages")
            message.text = TEXTS.problem(f"{described(error)}\nMend it, and reload this page.")
            document.title = "beliefsim"
            document.add_root(message)
            return
        key = secrets.token_hex(16)
        page = self.pages[key] = Page(document, session, self.worker, f"/download/{key}")

        def close(context: object) -> None:
            self.pages.pop(key).close()

        document.on_session_destroyed(close)
        if session.model.file:
            document.add_periodic_callback(self._watcher(page, session.model.file), _WATCH_MS)

    def stop(self) -> None:
        """Start no more work, and show none of that which is under way."""
        for page in self.pages.values():
            page.close()
        self.worker.shutdown(wait=False, cancel_futures=True)

    def _watcher(self, page: Page, file: Path) -> Callable[[], None]:
        """Looks whether the file has been saved again, and has the page follow it."""
        seen = file.stat().st_mtime_ns

        def look() -> None:
            nonlocal seen
            with contextlib.suppress(FileNotFoundError):  # an editor is replacing it
                if (saved := file.stat().st_mtime_ns) != seen:
                    seen = saved
                    page.ask(lambda session: session.follow_edit(lambda: self._load()[0]))

        return look


class _Download(web.RequestHandler):
    def initialize(self, explorer: Explorer) -> None:
        self._explorer = explorer

    async def get(self, key: str, name: str) -> None:
        page = self._explorer.pages.get(key)
        if page is None or page.session.run is None:
            raise web.HTTPError(HTTPStatus.NOT_FOUND)
        make = _tables if name == "tables.zip" else _script
        job = self._explorer.worker.submit(make, page.session)
        self.set_header("Content-Type", "application/octet-stream")
        self.set_header("Content-Disposition", f"attachment; filename={name}")
        self.write(await asyncio.wrap_future(job))


def _script(session: Session) -> bytes:
    assert session.run
    return script(session.run.model, session.run.recipe, session.run.now).encode()


def _tables(session: Session) -> bytes:
    """The folder that `Results.save` writes, with the script that makes it again."""
    assert session.run
    zipped = io.BytesIO()
    with (
        tempfile.TemporaryDirectory() as folder,
        zipfile.ZipFile(zipped, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for file in sorted(session.run.sim.results.save(folder).iterdir()):
            if file.is_file():
                archive.write(file, file.name)
        archive.writestr("run.py", _script(session))
    return zipped.getvalue()


class _OwnOrigin(BokehTornado):
    """Bokeh checks the origin of its WebSocket alone. This checks that of every request."""

    def find_handler(self, request: httputil.HTTPServerRequest, **options: Any) -> Any:
        if is_own(request.headers, self.websocket_origins):
            return super().find_handler(request, **options)
        refusal = {"status_code": HTTPStatus.FORBIDDEN}
        return self.get_handler_delegate(request, web.ErrorHandler, refusal)


def is_own(headers: httputil.HTTPHeaders, hosts: set[str]) -> bool:
    """Whether a request is the page's own, or a person's who is opening the page."""
    # Another site can point its name at this computer, and so be of the same origin in a browser.
    if headers.get("Host") not in hosts:
        return False
    if "Origin" in headers:
        return headers["Origin"] == f"http://{headers['Host']}"
    # Scripts, images and frames are fetched with no Origin. A link may open the page in a tab.
    is_foreign = headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    return not is_foreign or headers.get("Sec-Fetch-Dest") == "document"


def serve(explorer: Explorer, port: int, ready: Callable[[str], None]) -> None:
    """Serve until Ctrl-C. Port 0 is any free one, and `ready` is given the address."""
    try:
        sockets = netutil.bind_sockets(port, _LOOPBACK)
    except OSError as error:
        raise OSError(
            f"Port {port} cannot be used: {error.strerror}. Leave out --port to take a free one."
        ) from error
    asyncio.run(_serve(explorer, sockets, ready))


async def _serve(explorer: Explorer, sockets: list[Any], ready: Callable[[str], None]) -> None:
    port = sockets[0].getsockname()[1]
    settings.resources.set_value("server")  # Bokeh's scripts come from here, not from the internet
    route = (r"/download/(\w+)/(run\.py|tables\.zip)", _Download, {"explorer": explorer})
    application = _OwnOrigin(
        explorer.open,
        extra_websocket_origins=[f"{host}:{port}" for host in (_LOOPBACK, "localhost")],
        extra_patterns=[route],
    )
    http = httpserver.HTTPServer(application)
    http.add_sockets(sockets)
    BaseServer(ioloop.IOLoop.current(), application, http).start()
    try:
        ready(f"http://{_LOOPBACK}:{port}/")
        await asyncio.Event().wait()
    finally:
        explorer.stop()
