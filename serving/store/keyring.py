"""The master keys, and the list of what was deleted. Both stay out of the database, and so out of its backups."""

import json
import os
import secrets
from functools import lru_cache, partial
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from mmsign.formats import files
from mmsign.formats.errors import InputError, Unavailable

KEYRING_VERSION = 1
NONCE_BYTES = 12


class Cipher:
    """Encrypts under one key. What is sealed for one purpose opens for no other."""

    def __init__(self, key: bytes, *owner: str) -> None:
        self._cipher, self._owner = AESGCM(key), json.dumps(owner)

    def encrypt(self, purpose: str, data: bytes) -> bytes:
        nonce = secrets.token_bytes(NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, data, (self._owner + purpose).encode())

    def decrypt(self, purpose: str, sealed: bytes) -> bytes:
        try:
            return self._cipher.decrypt(
                sealed[:NONCE_BYTES], memoryview(sealed)[NONCE_BYTES:], (self._owner + purpose).encode()
            )
        except (InvalidTag, ValueError):
            raise Unavailable(
                "unavailable", "stored data fails its check: it was altered, or is another signer's"
            ) from None


class Keyring:
    def __init__(self, folder: Path) -> None:
        self._path, self._deletions = folder / "keyring.json", folder / "deletions"
        self._keys: dict[str, str] = {}

    def exists(self) -> bool:
        return self._path.exists()

    def create(self) -> None:
        """Like every change of the keys, this needs the database's lock, which holds on every node."""
        self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
        self._write({secrets.token_hex(8): secrets.token_hex(32)})

    def current(self) -> str:
        """Read afresh, so that a rotation holds at once on every replica."""
        return list(self._read())[-1]

    def key(self, name: str) -> bytes:
        if name not in self._keys and name not in self._read():
            raise Unavailable(
                "no_keyring", f"the keyring lacks key {name}; bring the keys folder that this store was used with"
            )
        return bytes.fromhex(self._keys[name])

    def add_key(self) -> None:
        self._write(self._read() | {secrets.token_hex(8): secrets.token_hex(32)})

    def keep_only(self, names: set[str]) -> None:
        self._write({name: key for name, key in self._read().items() if name in names})

    def note_deletion(self, *ids: str) -> None:
        self._read()  # Noted in a folder that is not this store's, a deletion would be undone by a restore.
        with open(self._deletions, "a", opener=partial(os.open, mode=0o600)) as file:
            file.write("".join(f"{one}\n" for one in ids))
            file.flush()
            os.fsync(file.fileno())

    def deletions(self) -> frozenset[str]:
        if not self._deletions.exists():
            return frozenset()
        status = self._deletions.stat()
        return _listed(self._deletions, status.st_size, status.st_mtime_ns)

    def _read(self) -> dict[str, str]:
        try:
            document = json.loads(self._path.read_text())
            if document["version"] != KEYRING_VERSION:
                raise InputError("newer_format", "the keyring has a newer format; upgrade mmsign to read it")
            self._keys = document["keys"]
        except (OSError, json.JSONDecodeError, KeyError) as error:
            message = "the keyring cannot be read; bring back the keys folder that this store was used with"
            raise Unavailable("no_keyring", message) from error
        return self._keys

    def _write(self, keys: dict[str, str]) -> None:
        with files.draft_in(self._path.parent) as draft:
            draft.write(json.dumps({"version": KEYRING_VERSION, "keys": keys}).encode())
            files.publish(draft, self._path)


@lru_cache(maxsize=1)
def _listed(path: Path, *_stamp: int) -> frozenset[str]:
    """An export asks a page at a time, so the file is read again only once it has changed."""
    return frozenset(path.read_text().split())
