"""A lock on S3: one small object, taken and renewed by conditional writes. It lapses when its holder is killed."""

import logging
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from botocore.exceptions import BotoCoreError, ClientError

from mmsign.formats.errors import InputError
from mmsign.formats.files import WAITING

LAPSE_S = 60.0
RENEW_S = 10.0
POLL_S = 0.5
FREE = "free"


class _State(NamedTuple):
    holder: str
    tag: str | None
    age_s: float
    """By the server's own clock, so that the clients' need not agree."""


@dataclass(frozen=True)
class Lease:
    client: Any
    place: dict[str, str]
    holder: str

    @contextmanager
    def held(self, folder: str) -> Iterator[None]:
        if not self._take():
            logging.getLogger(__name__).warning(WAITING, folder)
            while not self._take():
                time.sleep(POLL_S)
        done = threading.Event()
        (renewing := threading.Thread(target=self._renew_until, args=(done,), daemon=True)).start()
        try:
            yield
        finally:
            done.set()
            renewing.join()
            self._hand_to(FREE)

    def is_ours(self) -> bool:
        return self._state().holder == self.holder

    def _take(self) -> bool:
        state = self._state()
        if state.holder == FREE or state.age_s > LAPSE_S:
            # The object exists once the first write is through, so a server that takes the second checks nothing.
            if self._put(self.holder, state.tag) and self._put(FREE, None):
                message = "this S3 server ignores conditional writes, so two writers could lose data; upgrade it"
                raise InputError("bad_location", message)
            return self.is_ours()
        return state.holder == self.holder

    def _renew_until(self, done: threading.Event) -> None:
        while not done.wait(RENEW_S):
            self._hand_to(self.holder)

    def _hand_to(self, holder: str) -> None:
        """A failure only lets the lease lapse, and every write checks for that first."""
        with suppress(BotoCoreError, ClientError):
            if (state := self._state()).holder == self.holder:
                self._put(holder, state.tag)

    def _state(self) -> _State:
        try:
            answer = self.client.get_object(**self.place)
        except ClientError as error:
            if status_of(error) == 404:
                return _State(FREE, None, 0)
            raise
        now = parsedate_to_datetime(answer["ResponseMetadata"]["HTTPHeaders"]["date"])
        holder = answer["Body"].read().decode().partition(" ")[0]
        return _State(holder, answer["ETag"], (now - answer["LastModified"]).total_seconds())

    def _put(self, holder: str, replaced_tag: str | None) -> bool:
        """False if someone else wrote first. Each body differs, and so does its entity tag."""
        condition = {"IfMatch": replaced_tag} if replaced_tag else {"IfNoneMatch": "*"}
        try:
            self.client.put_object(**self.place, Body=f"{holder} {uuid.uuid4().hex}".encode(), **condition)
        except ClientError as error:
            if status_of(error) in (409, 412) or error.response["Error"]["Code"] == "NoSuchKey":
                return False
            raise
        return True


def status_of(error: ClientError) -> int:
    return error.response["ResponseMetadata"]["HTTPStatusCode"]
