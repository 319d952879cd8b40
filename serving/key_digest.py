"""How a key or token is known, in the store and in the proxy. 256 random bits need no slow hash."""

import hashlib


def key_digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
