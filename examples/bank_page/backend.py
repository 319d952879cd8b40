"""A bank's own page with the signing pad. The key stays here; the browser gets a token for one verdict.

mmsign tenant bank --origin http://127.0.0.1:8080
export MMSIGN_URL=http://127.0.0.1:8000 MMSIGN_KEY=...    # a station key
python examples/bank_page/backend.py 4711                 # an enrolled signer
"""

import os
import sys
import uuid
from pathlib import Path
from typing import Literal

import jinja2
import uvicorn
from fastapi import FastAPI
from fastapi.responses import FileResponse, HTMLResponse, PlainTextResponse

from mmsign.formats import MmsignError
from mmsign.serving.client import Client

HERE = Path(__file__).parent
PAGE = jinja2.Template((HERE / "page.html").read_text(encoding="utf-8"), autoescape=True)


def bank(client: Client, customer: str) -> FastAPI:
    """A real bank knows the customer from their login, and the transaction from its own books."""
    app = FastAPI(openapi_url=None)

    @app.get("/")
    def page() -> HTMLResponse:
        transaction = f"transfer-{uuid.uuid4().hex[:12]}"
        token = client.token(customer, transaction).token
        content = PAGE.render(service=client.url, customer=customer, transaction=transaction, token=token)
        policy = f"default-src 'self' {client.url}/; img-src data:"
        return HTMLResponse(content, headers={"Cache-Control": "no-store", "Content-Security-Policy": policy})

    @app.get("/transfers/{transaction}")
    def transfer(transaction: str) -> PlainTextResponse:
        """A page can say anything, so the bank asks the service itself."""
        verdicts = client.verdicts(transaction=transaction, signer=customer)
        if any(one.accepted or one.review == "approved" for one in verdicts):
            return PlainTextResponse("The transfer is on its way.")
        if any(one.review == "open" for one in verdicts):
            return PlainTextResponse("The transfer waits until your signature has been checked.")
        return PlainTextResponse("The transfer has not been made.")

    @app.get("/page.{ending}")
    def asset(ending: Literal["js", "css"]) -> FileResponse:
        return FileResponse(HERE / f"page.{ending}")

    app.add_exception_handler(MmsignError, lambda _, error: PlainTextResponse(f"mmsign: {error}", 502))
    return app


if __name__ == "__main__":
    with Client(os.environ["MMSIGN_URL"], os.environ["MMSIGN_KEY"]) as service:
        uvicorn.run(bank(service, sys.argv[1]), host="127.0.0.1", port=8080)
