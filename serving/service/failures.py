"""Delays a signer after failures in a row, so that a forger has few tries."""

import math
import time
from typing import Any

from mmsign.formats.errors import Unavailable
from mmsign.serving.store.signer_record import SignerRecord

FAILURES_BEFORE_DELAY = 5
FIRST_DELAY_S, LONGEST_DELAY_S = 30, 3600


def refuse_if_delayed(signer: Any) -> None:
    if (seconds := math.ceil(signer.delayed_until - time.time())) > 0:
        raise Unavailable(
            "delayed", f"{signer.failures} failures in a row; this signer may try again in {seconds} s", seconds
        )


def count_failure(signer_record: SignerRecord) -> None:
    failures = signer_record.row.failures + 1
    delay = min(FIRST_DELAY_S * 2 ** min(failures - FAILURES_BEFORE_DELAY, 10), LONGEST_DELAY_S)
    signer_record.update(
        failures=failures, delayed_until=time.time() + delay if failures >= FAILURES_BEFORE_DELAY else 0
    )


def clear_failures(signer_record: SignerRecord) -> None:
    if signer_record.row.failures:
        signer_record.update(failures=0, delayed_until=0)


def take_back_failure(signer_record: SignerRecord) -> None:
    failures = max(signer_record.row.failures - 1, 0)
    delayed_until = signer_record.row.delayed_until if failures >= FAILURES_BEFORE_DELAY else 0
    signer_record.update(failures=failures, delayed_until=delayed_until)
