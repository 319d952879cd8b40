"""Checks a radar's set-up step by step, and then shows where the hand is."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice

import numpy as np

from mmsign.formats.errors import MmsignError
from mmsign.formats.radar.capture import Capture, Frames
from mmsign.formats.radar.profile import RadarProfile
from mmsign.operators.radar.front_end import gate_capture
from mmsign.operators.radar.outputs import MOST_CLIPPED
from mmsign.operators.radar.placement import locate_hand
from mmsign.operators.series import TRACK_RATE_HZ
from mmsign.serving.station.dca1000 import CardError, buffer_fault, buffered_s, bytes_per_s, connected
from mmsign.serving.station.demo_firmware import ports_found
from mmsign.serving.station.radar import Radar, Stream
from mmsign.serving.station.radar_takes import placement_text
from mmsign.serving.station.signing import warm_up

MEASURED_S = 2.0
MOST_LOST = 0.01
"""A verdict bears far more, but a sound link loses nothing."""
LEAST_FILL = 0.5
"""Of a frame that its chirps take. The motion in the rest is unseen."""
PACE_WITHIN = 1.2
VIEWED_S, REFRESH_S = 1.0, 0.3
STEP_OF = (
    dict.fromkeys(("no_network", "port_taken"), "network")
    | dict.fromkeys(("no_card", "card_refused", "card_fault"), "card")
    | dict.fromkeys(("no_radar", "radar_hung"), "radar")
    | dict.fromkeys(("bad_settings", "radar_refused"), "settings")
)
"""Where a fault of each code belongs. Any other is one of the samples."""
NO_HAND = "no moving hand; keep writing in the box"


class Doctor:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self.faults = 0

    def check_card(self, radar: Radar) -> bool:
        """All that needs no running radar. Returns whether the card answers."""
        self._check_profile(radar.profile)
        self._checked("buffer", f"holds {buffered_s(radar.profile):.2f} s of samples", buffer_fault(radar.profile))
        with self._telling_faults(), connected(radar.card) as card:
            self._checked("network", f"this PC faces the card as {card.own_address}", card.network_fault())
            self._checked("card", f"answers at {card.card.address}, with FPGA version {card.version()}")
            return True
        return False

    def ask_for_radar(self) -> None:
        mend = "give its command port with --serial, or its settings with --config if mmWave Studio starts it"
        self._checked("radar", "", f"{mend}. {ports_found()}")

    def check_radar(self, radar: Radar, show: Callable[[str], None] | None) -> None:
        """`show` takes each reading of the hand, until the stream ends. Without it there is just one."""
        warm_up(radar.profile)
        with self._telling_faults(), radar.streaming(self._notice, "keep writing in the box", self._checked) as stream:
            measured = np.concatenate(list(islice(stream.frames, _frames_in(MEASURED_S, stream.profile))))
            self._check_samples(Capture.from_words(stream.profile, measured))
            if not (radar.serial_port or radar.replayed):
                self._compare_pace(stream.receiver.bytes_per_s, bytes_per_s(stream.profile))
            self._notice(_reading(measured, stream.profile, radar))
            if show:
                self._notice("place the box by the live view below; Ctrl-C ends it")
                for reading in _readings(stream, radar):
                    show(reading)
                if not stream.receiver.radar_stopped:
                    raise CardError("no_samples", "the stream broke off; check the card's power and cable")

    @contextmanager
    def _telling_faults(self) -> Iterator[None]:
        try:
            yield
        except MmsignError as error:
            self._checked(STEP_OF.get(error.code, "samples"), "", f"{error} [{error.code}]")

    def _checked(self, step: str, found: str, fault: str | None = None) -> None:
        self.faults += 1 if fault else 0
        self._say(f"{'FAILED' if fault else 'ok':<7}{step:<10}{fault or found}")

    def _notice(self, text: str) -> None:
        self._say(f"{'':<17}{text}")

    def _check_profile(self, profile: RadarProfile) -> None:
        fill, fault = 1 - profile.pause_s / profile.frame_period_s, None
        if fill < LEAST_FILL and profile.frame_period_s > 1 / TRACK_RATE_HZ:
            fault = f"chirps fill only {fill:.0%} of a frame, and the rest is unseen; add loops or idle time"
        found = f"{profile.range_resolution_m * 100:.1f} cm a range bin, chirps fill {fill:.0%} of a frame"
        self._checked("profile", f"{found}, {bytes_per_s(profile) / 1e6:.1f} MB/s", fault)

    def _compare_pace(self, seen: float | None, expected: float) -> None:
        """Another frame period or loop count leaves the samples plausible. It fails nothing, as a stall looks alike."""
        if seen and not expected / PACE_WITHIN < seen < expected * PACE_WITHIN:
            paces = f"samples arrive at {seen / 1e6:.2f} MB/s, and the settings give {expected / 1e6:.2f}"
            self._notice(f"{paces}; check that the radar runs with these settings")

    def _check_samples(self, capture: Capture) -> None:
        self._checked("samples", "frames arrive, and fit the settings")
        gated = gate_capture(capture)
        lost = f"{gated.lost_share:.1%} of the chirps lost packets"
        mend = "connect the card straight to a gigabit port, raise the receive buffer, and close other programs"
        self._checked("loss", lost, f"{lost}; {mend}" if gated.lost_share > MOST_LOST else None)
        clipped = f"{gated.clipped_share:.1%} of the chirps are clipped"
        mend = "move metal away from the radar, or lower the gain, the last value of profileCfg, by 6"
        self._checked("clipping", clipped, f"{clipped}; {mend}" if gated.clipped_share > MOST_CLIPPED else None)


def _readings(stream: Stream, radar: Radar) -> Iterator[str]:
    recent: deque[Frames] = deque(maxlen=_frames_in(VIEWED_S, stream.profile))
    for number, frame in enumerate(stream.frames, 1):
        recent.append(frame)
        if number % _frames_in(REFRESH_S, stream.profile) == 0:
            yield _reading(np.concatenate(recent), stream.profile, radar)


def _reading(frames: Frames, profile: RadarProfile, radar: Radar) -> str:
    return placement_text(hand, radar) if (hand := locate_hand(frames, profile)) else NO_HAND


def _frames_in(seconds: float, profile: RadarProfile) -> int:
    return max(round(seconds / profile.frame_period_s), 1)
