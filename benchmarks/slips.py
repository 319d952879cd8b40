"""How often a packet that was dropped with no fill is found, and how often a sound capture is refused for one.

python -m benchmarks.slips [REAL_CAPTURE]
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mmsign.formats import RadarProfile, read_capture, read_profile
from mmsign.formats.radar.slips import PACKET_BYTES, find_slip, missing_packet_bytes
from mmsign.operators.simulation.devices import short_chirps
from mmsign.operators.simulation.scene import Scene, simulate
from mmsign.operators.simulation.signers import Generated
from mmsign.operators.simulation.tablet import Tablet

Stream = NDArray[np.int16]

PACKET_WORDS = PACKET_BYTES // 2
SIGNATURES, TRIALS, LONGEST_BURST = 2, 6, 30
SHORT = short_chirps(64)
PROFILES = (
    replace(read_profile("reference"), loops=32, idle_s=2e-3),
    replace(read_profile("xwr6843"), loops=32, idle_s=2e-3),
    SHORT,
    replace(SHORT, rx_mask=1, bits=12),
    replace(SHORT, lanes=4, rx_mask=3, loops=16),
    replace(SHORT, is_complex=False, samples=64, sample_rate_hz=2 * SHORT.sample_rate_hz),
    replace(SHORT, loops=1, tx_masks=(1, 2, 4), frame_period_s=0.005),
)
SCENES = {
    "standard": Scene(),
    "noise 20 dB higher": Scene(noise_db=14),
    "static echoes 10 dB over the hand": Scene(clutter_db=10),
    "static echoes as strong as the hand": Scene(clutter_db=0),
    "no static echo and no noise": Scene(clutter_db=-60, noise_db=-40, crowd=0),
}


def captures() -> Iterator[tuple[str, RadarProfile, Stream]]:
    for name, scene in SCENES.items():
        for number, profile in enumerate(PROFILES * SIGNATURES):
            trace = Generated(31, number, "genuine", 0).trace(Tablet(inertial=False))
            yield (
                name,
                profile,
                np.concatenate(list(simulate(trace, profile, scene, number).capture.blocks(16))).ravel(),
            )
    for path in sys.argv[1:]:
        real = read_capture(path)
        # A real capture may be one frame, which is taken as several.
        yield from [(path, replace(real.profile, loops=16), np.concatenate(list(real.blocks(16))).ravel())] * 10


def is_refused(profile: RadarProfile, stream: Stream) -> bool:
    loops = stream.nbytes // profile.frame_bytes * profile.loops
    by_loop = stream[: loops * profile.loop_words].reshape(loops, -1)
    missing_words = missing_packet_bytes(stream.nbytes, profile.frame_bytes) // 2
    return find_slip(profile, loops, by_loop.__getitem__, missing_words) is not None


def cases(profile: RadarProfile, stream: Stream, random: np.random.Generator) -> Iterator[tuple[str, Stream]]:
    frame_words = profile.frame_bytes // 2
    frames, packets = stream.size // frame_words, (stream.size - 2 * frame_words) // PACKET_WORDS

    def without(first: int, count: int) -> Stream:
        return np.delete(stream, slice(first * PACKET_WORDS, (first + count) * PACKET_WORDS))

    def stopped(words: Stream) -> Stream:
        return words[: words.size - words.size % PACKET_WORDS - PACKET_WORDS * random.integers(3)]

    part = stream[
        random.integers(frames // 2) * frame_words : random.integers(frames // 2 + 2, frames + 1) * frame_words
    ]
    filled = part.copy()
    for packet in random.integers(part.size // PACKET_WORDS, size=part.size // PACKET_WORDS // 20):
        filled[packet * PACKET_WORDS : (packet + 1) * PACKET_WORDS] = 0
    for sound in (part, filled, stopped(part), part[: -random.integers(1, frame_words)]):
        yield "sound", sound
    one = without(int(random.integers(packets)), 1)
    burst = without(int(random.integers(packets - LONGEST_BURST)), int(random.integers(2, LONGEST_BURST)))
    yield from (("one packet", one), ("one, stopped early", stopped(one)))
    yield from (("a burst", burst), ("a burst, stopped early", stopped(burst)))


def main() -> None:
    random = np.random.default_rng(0)
    refusals: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for name, profile, stream in captures():
        for _ in range(TRIALS):
            for kind, words in cases(profile, stream, random):
                refusals[name][kind].append(is_refused(profile, words))
    for name, kinds in refusals.items():
        print(f"{name}: " + "; ".join(f"{kind} {sum(found)}/{len(found)}" for kind, found in kinds.items()))


if __name__ == "__main__":
    main()
