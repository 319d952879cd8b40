"""A radar as a recorder's sensor."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mmsign.formats.errors import PoorSignature
from mmsign.operators.radar.front_end import extract
from mmsign.operators.radar.outputs import RadarFeatures
from mmsign.operators.radar.placement import Placement, advice, placement_of
from mmsign.serving.station.dca1000 import bytes_per_s
from mmsign.serving.station.radar import Notice, Radar
from mmsign.serving.station.recorder import Take
from mmsign.serving.station.signing import signature
from mmsign.serving.station.spool import require_room

LONG_TAKE_S = 30.0
"""Nobody is asked to sign unless the disk has room for this, which covers a usual take and its copy."""


@contextmanager
def radar_take(radar: Radar, notice: Notice, folder: Path, prompt: str) -> Iterator[Take]:
    require_room(folder, LONG_TAKE_S * bytes_per_s(radar.profile))
    with signature(radar, notice, prompt, folder) as signed:
        features, fault = extract(signed.segment.gated), signed.segment.fault
        problems = [PoorSignature("incomplete", fault)] if fault else features.problems
        yield Take(_quality(features, radar), problems, signed.keep)


def placement_text(hand: Placement, radar: Radar) -> str:
    if radar.simulated:  # In the simulated scene, the phase rises towards the signer's right.
        hand = hand.upside_down()
    bearing = "unknown"
    if hand.bearing_deg is not None:
        bearing = f"{abs(hand.bearing_deg):.0f} deg {'left' if hand.bearing_deg > 0 else 'right'}"
    verdict = advice(hand) or "well placed"
    return f"range {hand.range_m:.2f} m, bearing {bearing}, strength {hand.strength_db:.0f} dB: {verdict}"


def _quality(features: RadarFeatures, radar: Radar) -> str:
    gated = features.gated
    text = f"{features.end_s - features.start_s:.1f} s, {gated.lost_share:.1%} lost, {gated.clipped_share:.1%} clipped"
    return f"{text}; {placement_text(hand, radar)}" if (hand := placement_of(gated)) else text
