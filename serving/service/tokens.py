"""One-use tokens, with which a browser has one signature judged and holds no key."""

import secrets
import time
from datetime import UTC, datetime

from sqlalchemy import Connection, select

from mmsign.formats.errors import InputError
from mmsign.serving.key_digest import key_digest
from mmsign.serving.parameters import Terms, TokenRequest
from mmsign.serving.schemas import TOKEN_PREFIX, Caller, Token
from mmsign.serving.service.access import LapsedKey, holder_of
from mmsign.serving.store.signer_record import SignerRecord
from mmsign.serving.store.store import Store, record
from mmsign.serving.store.tables import keys, origins, signers, tokens

BAD_TOKEN = "the token is unknown, used or expired; ask for a new one"


class TokenHolder(Caller):
    """Acts in the name of the key that issued the token, which can so look the verdict up."""

    digest: str
    signer: str
    terms: Terms
    is_used: bool
    origins: list[str]

    @property
    def account(self) -> str:
        """Its own, so that a stranger's browser cannot use up the issuer's."""
        return self.digest


def issue_token(store: Store, caller: Caller, request: TokenRequest) -> Token:
    token, expires = TOKEN_PREFIX + secrets.token_hex(32), time.time() + request.lifetime_s
    terms = Terms(**request.model_dump(include=set(Terms.model_fields)))
    with store.database.writing() as connection:
        if not origins_of(connection, caller.tenant):
            raise InputError("no_origins", "the tenant lists no origins, so no page could use a token; set `origins`")
        signer = SignerRecord(store, connection, caller.tenant, request.signer, lock=True).row
        row = {"digest": key_digest(token), "signer": signer.id, "issuer": caller.id, "expires": expires}
        connection.execute(tokens.insert(), row | {"terms": terms.model_dump_json(), "used": False})
        record(connection, caller.tenant, caller.id, "issue token", signer=signer.name)
    return Token(token=token, expires=datetime.fromtimestamp(expires, UTC))


def authenticate_token(store: Store, token: str) -> TokenHolder:
    """A used one still passes here, so that a retry can get its first answer."""
    columns = keys, *tokens.c["terms", "used"], tokens.c.expires.label("ends"), signers.c.name.label("signer")
    query = select(*columns).select_from(tokens).join(keys).join(signers, signers.c.id == tokens.c.signer)
    with store.database.reading() as connection:
        if not (row := connection.execute(query.where(tokens.c.digest == key_digest(token))).first()):
            raise InputError("bad_key", BAD_TOKEN)
        issuer = holder_of(row)
        if row.ends <= time.time():
            raise LapsedKey(issuer, "expired_token", BAD_TOKEN)
        return TokenHolder(
            id=issuer.id,
            tenant=issuer.tenant,
            role="station",
            digest=key_digest(token),
            signer=row.signer,
            terms=Terms.model_validate_json(row.terms),
            is_used=row.used,
            origins=origins_of(connection, issuer.tenant),
        )


def terms_for(caller: Caller, asked: Terms) -> Terms:
    """A page may repeat what its token says, and nothing else."""
    if not isinstance(caller, TokenHolder):
        return asked
    for name, value in asked.model_dump(exclude_defaults=True).items():
        if value != getattr(caller.terms, name):
            raise InputError("forbidden", f"the token is for another {name}")
    return caller.terms


def require_unused(caller: Caller) -> None:
    if isinstance(caller, TokenHolder) and caller.is_used:
        raise InputError("token_used", BAD_TOKEN)


def use_token(connection: Connection, caller: Caller, *, spend: bool) -> None:
    """In the verdict's own transaction, so that of two requests with one token only one gets a verdict."""
    if isinstance(caller, TokenHolder):
        unused = tokens.update().where(tokens.c.digest == caller.digest, ~tokens.c.used)
        if not connection.execute(unused.values(used=spend)).rowcount:
            raise InputError("token_used", BAD_TOKEN)


def origins_of(connection: Connection, tenant: str) -> list[str]:
    return sorted(connection.scalars(select(origins.c.origin).where(origins.c.tenant == tenant)))


def is_listed_origin(store: Store, origin: str) -> bool:
    """By any tenant, since a browser's preflight request carries no token."""
    with store.database.reading() as connection:
        return connection.scalar(select(origins.c.tenant).where(origins.c.origin == origin).limit(1)) is not None
