"""Refusals of the service, and the HTTP status of each kind."""

from mmsign.formats.errors import InputError

STATUS = {
    "bad_key": 401,
    "forbidden": 403,
    "unknown_signer": 404,
    "not_found": 404,
    "duplicate": 409,
    "no_references": 409,
    "key_reused": 409,
    "too_large": 413,
    "delayed": 429,
    "rate_limited": 429,
    "no_keyring": 503,
    "overloaded": 503,
    "unavailable": 503,
}
"""Any other fault in the input is 422."""


class TryLater(InputError):
    def __init__(self, code: str, message: str, seconds: int) -> None:
        super().__init__(code, message)
        self.seconds = seconds
