"""The console's files, as they are served. Nothing is built, so they are the source."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).parent
MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    # Modules of two releases must never run together.
    "Cache-Control": "no-cache",
    # Other sites import the pad. These files are the same for everyone, and hold no secret.
    "Access-Control-Allow-Origin": "*",
}


class Page(NamedTuple):
    content: bytes
    headers: dict[str, str]


def pages() -> Iterator[tuple[str, Page]]:
    """Each with its path in a URL. A folder's own path stands for its index.html."""
    for file in sorted(FOLDER.rglob("*")):
        if kind := MEDIA_TYPES.get(file.suffix):
            path = f"/{file.relative_to(FOLDER).as_posix()}".removesuffix("index.html")
            yield path, Page(file.read_bytes(), HEADERS | {"Content-Type": f"{kind}; charset=utf-8"})
