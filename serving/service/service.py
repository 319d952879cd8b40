"""Enrolment and verification on a store: what the command line and the HTTP routes both work through."""

from collections.abc import Callable, Sequence
from functools import partial

from mmsign.formats.stores.dataset import normal_name
from mmsign.serving.parameters import Terms, TokenRequest
from mmsign.serving.schemas import Caller, Signer, Token, Verdict
from mmsign.serving.service import enrolment, tokens, verification
from mmsign.serving.service.attempts import Attempt
from mmsign.serving.service.refusals import Refusals
from mmsign.serving.service.templates import Templates
from mmsign.serving.store.store import Store


class VerificationService:
    def __init__(self, store: Store | None = None) -> None:
        self.store = store or Store()
        self.refusals = Refusals(self.store)
        self._templates = Templates(self.store)

    def enrol(
        self, caller: Caller, name: str, offered: Sequence[tuple[Attempt, str]], key: str | None = None
    ) -> Signer:
        with self.refusals.recorded(caller, "enrol", name):
            return enrolment.enrol(self.store, self._templates, caller, name, offered, key)

    def verify(
        self,
        caller: Caller,
        name: str,
        read: Callable[[], Sequence[Attempt]],
        key: str | None = None,
        draw: bool = False,
        terms: Terms = Terms(),
    ) -> Verdict:
        """`read` gives one signature, or a pen's and a radar's record of one. `key` makes a retry safe."""
        count_unusable = partial(self.refusals.count_unusable, caller, normal_name(name))
        with self.refusals.recorded(caller, "verify", name):
            return verification.verify(
                self.store, self._templates, caller, name, read, count_unusable, key, draw, terms
            )

    def admit(self, caller: Caller, name: str) -> None:
        """Refuses a signer who is unknown or must wait, before they are asked to sign."""
        with self.refusals.recorded(caller, "verify", name):
            verification.admitted(self.store, caller, name)

    def issue_token(self, caller: Caller, request: TokenRequest) -> Token:
        self.admit(caller, request.signer)
        return tokens.issue_token(self.store, caller, request)
