"""Records pen takes into a data set, from the signing pad in a browser on this PC.

It serves the page with the standard library, since a capture PC has none of the service's packages.
"""

import json
import secrets
import threading
import webbrowser
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from pathlib import Path
from urllib.parse import unquote

from mmsign.formats.errors import InputError, MmsignError
from mmsign.formats.pen.files import MAX_PEN_BYTES, parse_pen
from mmsign.formats.stores.dataset import Labels
from mmsign.operators.features import derive
from mmsign.serving.console.pages import Page, pages
from mmsign.serving.station.series import PAD_ENDING, Series, recorded_series
from mmsign.serving.station.spool import add_to_spool, require_room

HOST, PAGE = "127.0.0.1", "/recorder/"
TAKES, FINISH = f"{PAGE}takes", f"{PAGE}finish"
PATIENCE_S = 30
LAST_ANSWER_S = 30
"""The page finishes once it knows that the last take is kept. It has so long to ask again."""


def record_at_pad(
    folder: Path, labels: Labels, count: int | None, port: int, say: Callable[[str], None], *, open_browser: bool
) -> None:
    """Until the data set holds `count` takes with these labels, or the page finishes."""
    with recorded_series(folder, labels, say, at_pad=True) as series:
        if (sitting := Sitting(series, count)).is_over:
            return
        with PadServer(sitting, port) as server:
            say(f"sign at {server.url}")
            if open_browser:  # A browser may not return until it is closed.
                threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
            server.serve_forever(poll_interval=0.1)


class Sitting:
    """What the page can do."""

    def __init__(self, series: Series, wanted: int | None) -> None:
        self._series, self._wanted = series, wanted
        self._kept_keys: set[str] = set()
        self.is_finished = False

    @property
    def is_over(self) -> bool:
        return self.is_finished or (self._wanted is not None and len(self._series.takes) >= self._wanted)

    def progress(self) -> dict[str, object]:
        series = self._series
        about = {"title": series.title, "writer": series.writer, "takes": series.takes}
        return about | {"wanted": self._wanted, "is_over": self.is_over}

    def keep(self, pen_file: bytes, retry_key: str) -> None:
        """A take that could not be judged is refused."""
        if self.is_over or retry_key in self._kept_keys:
            return
        derive(parse_pen(pen_file))
        series = self._series
        require_room(series.folder, len(pen_file))
        series.add(add_to_spool(series.folder, series.labels, PAD_ENDING, BytesIO(pen_file)).name)
        if retry_key:
            self._kept_keys.add(retry_key)

    def delete(self, take: str) -> None:
        if take in self._series.takes:  # Else it is a retry.
            self._series.erase(take)


class PadServer(ThreadingHTTPServer):
    def __init__(self, sitting: Sitting, port: int) -> None:
        try:
            super().__init__((HOST, port), _Handler)
        except OSError as error:
            raise InputError("port_in_use", f"port {port} cannot be used ({error.strerror}); choose a --port") from None
        self.sitting, self.lock, self.pages = sitting, threading.Lock(), dict(pages())
        self.key = secrets.token_hex(16)
        """Other sites' pages and other users can reach loopback too."""
        self.url = f"http://{HOST}:{self.server_port}{PAGE}#{self.key}"


class _Handler(BaseHTTPRequestHandler):
    server: PadServer
    timeout = PATIENCE_S

    def do_GET(self) -> None:
        if page := self.server.pages.get(self.path):
            self._send(HTTPStatus.OK, page)
        else:
            self._answer()

    def do_POST(self) -> None:
        self._answer()

    def do_DELETE(self) -> None:
        self._answer()

    def log_message(self, *_: object) -> None:
        """The terminal shows takes, not requests."""

    def _answer(self) -> None:
        sitting = self.server.sitting
        if not secrets.compare_digest(
            self.headers.get("Authorization", "").encode(), f"Bearer {self.server.key}".encode()
        ):
            return self._refuse(
                HTTPStatus.UNAUTHORIZED, InputError("bad_key", "open the whole address that `record` printed")
            )
        try:
            body = self._body()
            with self.server.lock:
                self._act(sitting, body)
                self._send_json(HTTPStatus.OK, sitting.progress())
        except InputError as error:
            self._refuse(HTTPStatus.UNPROCESSABLE_ENTITY, error)
        except MmsignError as error:
            self._refuse(HTTPStatus.SERVICE_UNAVAILABLE, error)
        except OSError as error:
            self._refuse(
                HTTPStatus.SERVICE_UNAVAILABLE, MmsignError("unwritable", f"the data set cannot be written: {error}")
            )
        if sitting.is_over:
            closing = threading.Timer(0 if sitting.is_finished else LAST_ANSWER_S, self.server.shutdown)
            closing.daemon = True
            closing.start()

    def _act(self, sitting: Sitting, body: bytes) -> None:
        folder, _, take = self.path.rpartition("/")
        if (self.command, self.path) == ("POST", TAKES):
            sitting.keep(body, self.headers.get("Idempotency-Key", ""))
        elif (self.command, folder) == ("DELETE", TAKES):
            sitting.delete(unquote(take))
        elif (self.command, self.path) == ("POST", FINISH):
            sitting.is_finished = True
        elif (self.command, self.path) != ("GET", TAKES):
            raise InputError("not_found", "there is no such route")

    def _body(self) -> bytes:
        length = self.headers.get("Content-Length", "0")
        if not length.isdecimal() or int(length) > MAX_PEN_BYTES:
            raise InputError("too_large", f"a take may have {MAX_PEN_BYTES >> 20} MiB at most")
        return self.rfile.read(int(length))

    def _refuse(self, status: HTTPStatus, error: MmsignError) -> None:
        self._send_json(status, {"error": {"code": error.code, "message": error.message}})

    def _send_json(self, status: HTTPStatus, document: object) -> None:
        self._send(status, Page(json.dumps(document).encode(), {"Content-Type": "application/json"}))

    def _send(self, status: HTTPStatus, page: Page) -> None:
        self.send_response(status)
        for name, value in (page.headers | {"Content-Length": str(len(page.content))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(page.content)
