"""A signing desk on a store: what the command line and the service both work through."""

from collections.abc import Callable, Sequence

from mmsign.models.model import Model
from mmsign.serving.schemas import Caller, Signer, Verdict
from mmsign.serving.service import enrolment, verification
from mmsign.serving.service.attempts import Attempt
from mmsign.serving.service.refusals import Refusals
from mmsign.serving.service.templates import Templates
from mmsign.serving.store.store import Store


class VerificationService:
    def __init__(self, store: Store | None = None, load_model: Callable[[str], Model] | None = None) -> None:
        self.store = store or Store()
        self.refusals = Refusals(self.store)
        self._templates = Templates(self.store, load_model)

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
    ) -> Verdict:
        with self.refusals.recorded(caller, "verify", name):
            return verification.verify(self.store, self._templates, caller, name, read, key, draw)

    def admit(self, caller: Caller, name: str) -> None:
        """Refuses a signer who is unknown or must wait, before they are asked to sign."""
        with self.refusals.recorded(caller, "verify", name):
            verification.admitted(self.store, caller, name)
