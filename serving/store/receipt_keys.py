"""The keys that sign receipts. Only the newest has its private half; the public halves stay for good."""

import json
import secrets
from functools import lru_cache
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric import ec
from jwt import PyJWK
from jwt.algorithms import ECAlgorithm

from mmsign.formats import files
from mmsign.formats.errors import InputError, Unavailable
from mmsign.serving import receipts

RECEIPT_KEYS_VERSION = 1
PRIVATE_PART = "d"


class ReceiptKeys:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "receipt-keys.json"

    def exists(self) -> bool:
        return self._path.exists()

    def add_key(self) -> None:
        """Like every change of the keys, this needs the database's lock, which holds on every node."""
        new = ECAlgorithm.to_jwk(ec.generate_private_key(ec.SECP256R1()), as_dict=True)
        new |= {"kid": secrets.token_hex(8), "alg": receipts.ALGORITHM, "use": "sig"}
        earlier = self.public_keys()["keys"] if self.exists() else []
        with files.draft_in(self._path.parent) as draft:
            draft.write(json.dumps({"version": RECEIPT_KEYS_VERSION, "keys": [*earlier, new]}).encode())
            files.publish(draft, self._path)

    def public_keys(self) -> dict[str, list[dict[str, Any]]]:
        """A JSON Web Key Set."""
        return {"keys": [{name: key[name] for name in key if name != PRIVATE_PART} for key in self._read()]}

    def sign(self, claims: dict[str, Any]) -> str:
        """The file is read afresh, so that a rotation holds at once on every replica."""
        return receipts.signed(claims, _private_key(json.dumps(self._read()[-1])))

    def _read(self) -> list[dict[str, Any]]:
        try:
            document = json.loads(self._path.read_text())
            if document["version"] != RECEIPT_KEYS_VERSION:
                raise InputError("newer_format", "the receipt keys have a newer format; upgrade mmsign to read them")
            return document["keys"]
        except (OSError, json.JSONDecodeError, KeyError) as error:
            message = (
                "the receipt keys cannot be read; bring back keys/receipt-keys.json. If it is lost, "
                "`mmsign store rotate-key` starts anew, and earlier receipts hold only against a saved key set"
            )
            raise Unavailable("no_keyring", message) from error


@lru_cache(maxsize=4)
def _private_key(jwk: str) -> PyJWK:
    return PyJWK.from_json(jwk)
