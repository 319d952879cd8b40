"""Each stage of the front end as labelled arrays, for looking into. `extract` keeps only the last few."""

from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from mmsign.formats.errors import InputError
from mmsign.formats.radar.capture import Capture
from mmsign.formats.radar.profile import RadarProfile
from mmsign.operators.radar.doppler import doppler_spectra
from mmsign.operators.radar.front_end import extract
from mmsign.operators.radar.joining import joining_for
from mmsign.operators.radar.range_cpu import CpuRangeStage
from mmsign.operators.radar.range_plan import range_plan
from mmsign.operators.radar.settings import FrontEndSettings
from mmsign.operators.radar.track import RADAR_TRACK
from mmsign.operators.series import TRACK_RATE_HZ

if TYPE_CHECKING:
    import xarray

COUNTS = "ADC counts"


def decoded_frames(capture: Capture, frames: slice = slice(None)) -> "xarray.DataArray":
    """The complex samples [frame, loop, channel, sample] of all frames or some. A channel is a chirp and a receiver."""
    import xarray

    profile, (numbers, words) = capture.profile, _chosen(capture, frames)
    fast_time = _labelled("sample", np.arange(profile.samples) / profile.sample_rate_hz, "s")
    return xarray.DataArray(
        np.stack([profile.decode(frame) for frame in words]),
        _slow_axes(profile, numbers) | {"sample_time": fast_time},
        ("frame", "loop", "channel", "sample"),
        attrs={"units": COUNTS},
    )


def stages(
    capture: Capture, settings: FrontEndSettings = FrontEndSettings(), frames: slice = slice(None)
) -> "xarray.Dataset":
    """The front end's own arrays, in the order that it makes them.

    Those with a `frame` axis cover only `frames`, as they take about as much memory as the capture's own bytes.
    Frames so short that they are joined have no votes or Doppler spectra of their own, and `gated` has other axes.
    """
    import xarray

    profile, (numbers, words) = capture.profile, _chosen(capture, frames)
    plan, radar = range_plan(profile, settings), extract(capture, settings=settings)
    stage, sub_spectra, blocks = CpuRangeStage(plan), [], []
    for frame in words:
        blocks.append(stage(frame[None]))
        sub_spectra.append(stage.last_sub_spectra())
    spectra, votes = (np.concatenate([getattr(block, name) for block in blocks]) for name in ("near", "votes"))
    gated, by_range = radar.gated, ("frame", "channel", "range")
    variables = {
        "sub_spectra": _labelled(("frame", "sub_signal", "channel", "range", "loop"), np.stack(sub_spectra), COUNTS),
        "spectra": _labelled((*by_range, "loop"), spectra, COUNTS),
    }
    if joining_for(profile):
        variables["gated"] = _labelled(("joined_frame", "channel", "gated_range", "even_loop"), gated.samples, COUNTS)
    else:
        variables |= {
            "votes": _labelled(("frame", "loop"), np.where(votes >= 0, votes * plan.bin_m, np.nan), "m"),
            "range_doppler": _labelled((*by_range, "velocity"), doppler_spectra(spectra, profile), COUNTS),
            "gated": _labelled(("frame", "channel", "gated_range", "loop"), gated.samples[numbers], COUNTS),
        }
    variables |= {
        "map": _labelled(("map_time", "velocity"), radar.time_velocity, f"{COUNTS} m^2"),
        "track": _labelled("time", radar.track[:, RADAR_TRACK["velocity_m_per_s"]], "m/s"),
        "bearing": _labelled("time", radar.track[:, RADAR_TRACK["bearing_rad"]], "rad"),
    }
    axes = _slow_axes(profile, numbers) | {
        "range": _labelled("range", np.arange(plan.bins) * plan.bin_m, "m"),
        "gated_range": _labelled(
            "gated_range", (gated.first_bin + np.arange(gated.samples.shape[2])) * plan.bin_m, "m"
        ),
        "velocity": _labelled("velocity", radar.velocities_m_per_s, "m/s"),
        "map_time": _labelled("map_time", radar.times_s, "s"),
        "time": _labelled("time", np.arange(len(radar.track)) / TRACK_RATE_HZ, "s"),
    }
    found = {"hand_range_m": gated.hand_range_m, "start_s": radar.start_s, "end_s": radar.end_s}
    return xarray.Dataset(variables, axes, found | {"problems": [problem.code for problem in radar.problems]})


def _chosen(capture: Capture, frames: slice) -> tuple[range, list[Any]]:
    numbers = range(capture.frames)[frames]
    if not numbers or numbers.step < 0:
        raise InputError("bad_setting", f"the capture has frames 0 to {capture.frames - 1}; choose some, in order")
    return numbers, [block[0] for block in islice(capture.blocks(1), numbers.start, numbers.stop, numbers.step)]


def _slow_axes(profile: RadarProfile, numbers: range) -> dict[str, Any]:
    return {
        "frame": np.array(numbers),
        "frame_time": _labelled("frame", np.array(numbers) * profile.frame_period_s, "s"),
        "loop_time": _labelled("loop", np.arange(profile.loops) * profile.loop_s, "s"),
    }


def _labelled(axes: str | tuple[str, ...], values: Any, units: str) -> tuple[Any, Any, dict[str, str]]:
    return axes, values, {"units": units}
