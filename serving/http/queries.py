"""Refuses a query parameter that its route does not have. A misspelt filter would otherwise select everything."""

from collections import Counter
from collections.abc import Collection, Iterable

from fastapi import Request

from mmsign.formats.errors import InputError


async def refuse_unknown_parameters(request: Request) -> None:
    """The API's own schema says which there are."""
    if request.query_params:
        operation = request.app.openapi()["paths"][request.scope["route"].path][request.method.lower()]
        known = [one["name"] for one in operation.get("parameters", ()) if one["in"] == "query"]
        require_known("query parameter", (name for name, _ in request.query_params.multi_items()), known)


def require_known(kind: str, names: Iterable[str], known: Collection[str], repeatable: Collection[str] = ()) -> None:
    for name, count in Counter(names).items():
        if name not in known:
            choices = f"it takes {', '.join(known)}" if known else "it takes none"
            raise InputError("bad_request", f"this route has no {kind} {name[:80]!r}; {choices}")
        if count > 1 and name not in repeatable:
            raise InputError("bad_request", f"the {kind} {name} is given {count} times")
