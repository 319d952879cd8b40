"""A receipt is a JSON Web Signature over a verdict. Checking one needs only the service's public keys."""

from typing import Any

import jwt

from mmsign.formats.errors import InputError

ALGORITHM, ISSUER = "ES256", "mmsign"


def signed(claims: dict[str, Any], key: jwt.PyJWK) -> str:
    present = {name: value for name, value in claims.items() if value is not None}
    return jwt.encode({"iss": ISSUER} | present, key, ALGORITHM, {"kid": key.key_id})


def check_receipt(receipt: str, public_keys: dict[str, Any]) -> dict[str, Any]:
    """What the receipt says, if one of the keys signed it. They are the JSON of `/.well-known/jwks.json`."""
    if not (isinstance(public_keys, dict) and "keys" in public_keys):
        raise InputError("bad_receipt", "the keys are no key set; save the answer of /.well-known/jwks.json")
    try:
        key = jwt.PyJWKSet.from_dict(public_keys)[jwt.get_unverified_header(receipt.strip()).get("kid", "")]
        # A receipt is no less true where the checker's clock is behind.
        return jwt.decode(receipt.strip(), key, [ALGORITHM], {"verify_iat": False}, issuer=ISSUER)
    except KeyError:
        raise InputError(
            "bad_receipt", "none of these keys signed the receipt; fetch them anew if it is recent"
        ) from None
    except jwt.PyJWTError as error:
        raise InputError("bad_receipt", f"the receipt does not hold: {error}") from error
