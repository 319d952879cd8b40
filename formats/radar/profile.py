"""A radar's chirp settings, and where each sample lies in the card's stream of 16-bit words."""

import operator
from dataclasses import asdict, dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import InputError

LIGHT_M_PER_S = 299_792_458.0
MAX_FRAME_BYTES = 64 << 20
MAX_CHIRPS_PER_LOOP, MAX_LOOPS = 32, 4096

LAYOUT_WORDS: dict[str, dict[str, object]] = {
    "two-lane": {"lanes": 2},
    "four-lane": {"lanes": 4},
    "plain": {"reordered": False},
    "reordered": {"reordered": True},
    "i-first": {"q_first": False},
    "q-first": {"q_first": True},
}


@dataclass(frozen=True)
class RadarProfile:
    start_hz: float
    slope_hz_per_s: float
    idle_s: float
    adc_start_s: float
    ramp_s: float
    samples: int
    sample_rate_hz: float
    rx_mask: int
    tx_masks: tuple[int, ...]
    """Who transmits in each chirp of a loop, in time order."""
    loops: int
    frame_period_s: float
    planned_frames: int = 0
    """Zero means until stopped."""
    bits: int = 16
    is_complex: bool = True
    q_first: bool = False
    lanes: int = 2
    lane_mask: int = 0b1111
    """On four lanes, the columns that carry receivers, lowest first."""
    reordered: bool = False
    msb_toggled: bool = False
    undecodable: str = ""
    """Why samples recorded with these settings cannot be read, though the settings can."""

    def __post_init__(self) -> None:
        limits = {
            "start frequency (GHz)": (self.start_hz / 1e9, 20, 150),
            "size of the slope (MHz/us)": (abs(self.slope_hz_per_s) / 1e12, 0.04, 500),
            "idle time (us)": (self.idle_s * 1e6, 0, 1e5),
            "ADC start time (us)": (self.adc_start_s * 1e6, 0, 1e3),
            "ramp end time (us)": (self.ramp_s * 1e6, 1, 1e4),
            "samples per chirp": (self.samples, 32, 4096),
            "sample rate (ksps)": (self.sample_rate_hz / 1e3, 100, 1e5),
            "receiver mask": (self.rx_mask, 1, 15),
            "chirps per loop": (len(self.tx_masks), 1, MAX_CHIRPS_PER_LOOP),
            "loops per frame": (self.loops, 1, MAX_LOOPS),
            "frame period (ms)": (self.frame_period_s * 1e3, 0.3, 2000),
            "frame count": (self.planned_frames, 0, 1e9),
            "bits per sample": (self.bits, 12, 16),
            "lane mask": (self.lane_mask, 1, 15),
        }
        for name, (value, low, high) in limits.items():
            _require(low <= value <= high, f"the {name} is {value:g}, outside {low:g} to {high:g}")
        _require(self.lanes in (2, 4), f"the card has two or four lanes, not {self.lanes}")
        _require(
            self.loops * self.loop_s <= self.frame_period_s * 1.001,
            f"{self.loops} loops take {self.loops * self.loop_s * 1e3:.2f} ms, "
            f"more than the frame period of {self.frame_period_s * 1e3:.2f} ms",
        )
        _require(
            self.samples / self.sample_rate_hz <= self.ramp_s * 1.01,
            f"sampling takes {self.samples / self.sample_rate_hz * 1e6:.1f} us, "
            f"more than the ramp of {self.ramp_s * 1e6:.1f} us",
        )
        _require(self.carrier_hz > 1e10, "the ramp falls below any radar band")
        _require(self.frame_bytes <= MAX_FRAME_BYTES, f"a frame of {self.frame_bytes:,} bytes is over the 64 MiB limit")

    @property
    def receivers(self) -> int:
        return self.rx_mask.bit_count()

    @property
    def chirps_per_loop(self) -> int:
        return len(self.tx_masks)

    @property
    def channels(self) -> int:
        """Virtual channels: every receiver for each chirp of a loop."""
        return self.chirps_per_loop * self.receivers

    @property
    def loop_s(self) -> float:
        return self.chirps_per_loop * (self.idle_s + self.ramp_s)

    @property
    def pause_s(self) -> float:
        """From a frame's last loop to the next frame."""
        return self.frame_period_s - self.loops * self.loop_s

    @property
    def carrier_hz(self) -> float:
        """The frequency at mid-sampling. The start frequency would skew velocities by up to 3%."""
        return self.start_hz + self.slope_hz_per_s * (self.adc_start_s + self.samples / (2 * self.sample_rate_hz))

    @property
    def wavelength_m(self) -> float:
        return LIGHT_M_PER_S / self.carrier_hz

    @property
    def range_resolution_m(self) -> float:
        return LIGHT_M_PER_S * self.sample_rate_hz / (2 * abs(self.slope_hz_per_s) * self.samples)

    @property
    def max_velocity_m_per_s(self) -> float:
        return self.wavelength_m / (4 * self.loop_s)

    @property
    def loop_words(self) -> int:
        columns = 4 if self.lanes == 4 else self.receivers
        return self.chirps_per_loop * self.samples * columns * (2 if self.is_complex else 1)

    @property
    def frame_bytes(self) -> int:
        return 2 * self.loops * self.loop_words

    def unplanned(self) -> "RadarProfile":
        """What a radar's captures share whatever their lengths, and so the key to all that is computed once."""
        return _unplanned(self)

    def require_decodable(self) -> None:
        if self.undecodable:
            raise InputError("undecodable", self.undecodable)
        if self.lanes == 2 and self.receivers == 3:
            raise InputError("undecodable", "two lanes carry 1, 2 or 4 receivers, never 3; check the receiver mask")
        if self.lanes == 2 and self.samples % 2:
            raise InputError("undecodable", "an odd sample count has no known order on two lanes; record an even one")
        if self.lanes == 4 and self.lane_mask.bit_count() < self.receivers:
            raise InputError("undecodable", "fewer lanes than receivers are on; record with one lane per receiver")
        if self.reordered and self.loop_words % (2 * self.lanes):
            raise InputError("undecodable", "reordering straddles these loops; record with reorderEnable 0")

    def word_offsets(self) -> NDArray[np.int32]:
        """Where each value lies among a loop's words, as [I or Q, channel, sample]. Real samples have I only."""
        return _word_offsets(self.unplanned())

    def decode(self, words: NDArray[np.int16]) -> NDArray[np.complex64]:
        """[..., loop word] to [..., channel, sample]."""
        spare = 16 - self.bits
        values = words << spare >> spare if spare else words
        samples = np.zeros((*words.shape[:-1], self.channels, self.samples), np.complex64)
        for part, offsets in zip((samples.real, samples.imag), self.word_offsets()):
            part[...] = values.take(offsets, axis=-1)
        return samples

    def with_layout(self, layout: str) -> "RadarProfile":
        """Overrides the layout with words such as ``four-lane,reordered``."""
        changes: dict = {}
        for word in layout.lower().replace(",", " ").split():
            if word not in LAYOUT_WORDS:
                raise InputError("bad_layout", f"unknown layout {word!r}; choose from {', '.join(LAYOUT_WORDS)}")
            changes |= LAYOUT_WORDS[word]
        return replace(self, **changes) if changes else self

    def to_dict(self) -> dict[str, object]:
        return asdict(self)

    @staticmethod
    def from_dict(fields: dict) -> "RadarProfile":
        try:
            whole: dict = {
                name: operator.index(fields[name]) for name in ("samples", "loops", "rx_mask", "bits", "lanes")
            }
            whole["tx_masks"] = tuple(map(operator.index, fields["tx_masks"]))
            return RadarProfile(**fields | whole)
        except (TypeError, KeyError) as error:
            raise InputError("bad_settings", f"the stored radar settings are not valid: {error}") from error


@lru_cache(maxsize=64)
def _unplanned(profile: RadarProfile) -> RadarProfile:
    return replace(profile, planned_frames=0)


@lru_cache(maxsize=64)
def _word_offsets(profile: RadarProfile) -> NDArray[np.int32]:
    parts = 2 if profile.is_complex else 1
    part, chirp, rx, sample = np.indices((parts, profile.chirps_per_loop, profile.receivers, profile.samples))
    if profile.q_first and profile.is_complex:
        part = 1 - part
    if profile.lanes == 4:
        columns = np.flatnonzero(profile.lane_mask >> np.arange(4) & 1)
        offsets = ((chirp * profile.samples + sample) * parts + part) * 4 + columns[rx]
    else:
        within = sample // 2 * 4 + part * 2 + sample % 2 if profile.is_complex else sample
        offsets = (chirp * profile.receivers + rx) * profile.samples * parts + within
    if profile.reordered:
        place = offsets % (2 * profile.lanes)
        offsets += place % profile.lanes * 2 + place // profile.lanes - place
    offsets = offsets.reshape(parts, profile.channels, profile.samples).astype(np.int32)
    offsets.flags.writeable = False
    return offsets


def _require(holds: bool, complaint: str) -> None:
    if not holds:
        raise InputError("bad_settings", f"these radar settings cannot be right: {complaint}")
