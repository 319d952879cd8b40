"""What can be chosen about the radar front end."""

from dataclasses import dataclass

from mmsign.formats.errors import InputError


@dataclass(frozen=True)
class FrontEndSettings:
    nearest_m: float = 0.08
    """Nearer echoes are the transmitter leaking into the receivers."""
    reach_m: float = 0.8
    """The hand is no farther than this. Only the range bins up to here are computed."""
    torso_from_m: float = 0.48
    """From here on a slow mover may be the signer's torso, so only a fast one counts as the hand."""
    window_half_bins: int = 1
    """Half the paper's L: the map sums this many bins on either side of those that were voted for."""
    sub_signals: int = 4
    """The paper's M: each chirp is dealt into so many, and each of them votes for the hand's range bin."""

    def __post_init__(self) -> None:
        if not 0 < self.nearest_m < self.reach_m <= 5:
            raise InputError("bad_setting", f"the reach is over {self.nearest_m} m and up to 5 m, not {self.reach_m}")
        if not 0 <= self.window_half_bins <= 8:
            raise InputError("bad_setting", f"the window has 0 to 8 bins on either side, not {self.window_half_bins}")
        if self.sub_signals not in (1, 2, 4, 8):
            raise InputError("bad_setting", f"there are 1, 2, 4 or 8 sub-signals, not {self.sub_signals}")
