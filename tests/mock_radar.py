"""TI's SDK 3.5 demo on a pseudo-terminal, and a capture card with a real one's faults.

The demo's commands, argument counts, words and state follow `mmw_cli.c`, `mss_main.c` and the CLI utility. It echoes
each line, writes a CR after every LF, and is deaf while it boots.
"""

import os
import select
import threading
import time
import tty
from contextlib import contextmanager

from support import SMALL

from mmsign.serving.station import dca1000
from mmsign.serving.station.emulator import EmulatedCard

PROMPT = "mmwDemo:/>"
RF_ARGUMENTS = {
    **{"dfeDataOutputMode": 1, "channelCfg": 3, "adcCfg": 2, "profileCfg": 14, "chirpCfg": 8, "frameCfg": 7},
    **{"lowPower": 2, "CQRxSatMonitor": 5, "CQSigImgMonitor": 3},
}
DEMANDED_ARGUMENTS = {
    **{"guiMonitor": 7, "cfarCfg": 9, "multiObjBeamForming": 3, "calibDcRangeSig": 5, "clutterRemoval": 2},
    **{"adcbufCfg": 5, "measureRangeBiasAndRxChanPhase": 3, "aoaFovCfg": 5, "cfarFovCfg": 4},
    **{"extendedMaxVelocity": 2, "analogMonitor": 2, "lvdsStreamCfg": 4},
}
OWN_ARGUMENTS = {
    "xWR16xx": {"compRangeBiasAndRxChanPhase": 17, "bpmCfg": 4},
    "xWR18xx": {"compRangeBiasAndRxChanPhase": 25},
    "xWR68xx": {"compRangeBiasAndRxChanPhase": 25, "bpmCfg": 4},
    "xWR14xx": {"compRangeBiasAndRxChanPhase": 25},
}
FIXED_AT_FIRST_START = ("channelCfg", "lowPower", "adcCfg")
BOOT_S = 0.02
PACE_BYTES_PER_S = max(dca1000.buffered_s(SMALL) * dca1000.bytes_per_s(SMALL) / 0.1, 8e6)
"""As fast as this system's receive buffer allows a stall of 0.1 s."""
RESET_CARD, RESET_RADAR, CONFIGURE, START, STATUS = 1, 2, 3, 5, 10


class Demo:
    def __init__(self, platform, sdk="03.05.00.04"):
        self.platform, self.sdk = platform, sdk
        self.demanded = DEMANDED_ARGUMENTS | OWN_ARGUMENTS[platform] | ({"calibData": 3} if sdk >= "03.05" else {})
        self._own_end, self._far_end = os.openpty()
        tty.setraw(self._far_end)
        self.port, self.running, self._closing = os.ttyname(self._far_end), threading.Event(), False
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self.reset()

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closing = True
        self._thread.join()
        os.close(self._own_end)
        os.close(self._far_end)

    def reset(self):
        self.running.clear()
        self.given, self._opened_with, self._hung, self._boots_at = {}, None, False, time.monotonic() + BOOT_S

    def write(self, text):
        os.write(self._own_end, text.replace("\n", "\n\r").encode())

    def _listen(self):
        heard = b""
        while not self._closing:
            if select.select([self._own_end], [], [], 0.003)[0]:
                heard += os.read(self._own_end, 1024)
            if self._boots_at and time.monotonic() > self._boots_at:
                self.write(f"{'*' * 42}\n{self.platform} MMW Demo {self.sdk}\n{'*' * 42}\n{PROMPT}")
                self._boots_at, heard = None, b"?"  # A reset leaves noise on the line.
            while b"\n" in heard and not self._boots_at and not self._hung:
                line, _, heard = heard.partition(b"\n")
                os.write(self._own_end, line + b"\n")
                answer = self._answer(*line.decode().split()) if line.strip() else ""
                self.write(answer if self._hung else answer + PROMPT)

    def _answer(self, name, *arguments):
        if name == "version":
            return f"Platform                : {self.platform}\nmmWave SDK Version      : {self.sdk}\nDone\n"
        if name == "sensorStart":
            return self._start()
        if name == "sensorStop":
            was_running = self.running.is_set()
            self.running.clear()
            return "Done\n" if was_running else "Ignored: Sensor is already stopped\nDone\n"
        if name == "flushCfg":
            return "Done\n"
        if name not in (known := RF_ARGUMENTS | self.demanded):
            return f"'{name}' is not recognized as a CLI command\n"
        if len(arguments) != known[name]:
            return "Error: Invalid usage of the CLI command\nError -1\n"
        self.given[name] = arguments
        return "Done\n"

    def _start(self):
        if not self.demanded.keys() <= self.given.keys():
            return "Error: Full configuration must be provided before sensor can be started the first time\nError -1\n"
        fixed = [self.given.get(name) for name in FIXED_AT_FIRST_START]
        if fixed != (self._opened_with or fixed):
            self._hung = True
            return "Exception: ./mss/mmw_cli.c, line 288.\n"
        self._opened_with = fixed
        start_ghz, ramp_us, slope = (float(self.given["profileCfg"][at]) for at in (1, 4, 7))
        low_ghz, high_ghz = (60, 64) if self.platform == "xWR68xx" else (76, 81)
        if not low_ghz <= start_ghz <= start_ghz + ramp_us * slope / 1e3 <= high_ghz:
            return "Error -1\n"
        self.running.set()
        return "Debug: Init Calibration Status = 0x1ffe\nDone\n"


class RealCard(EmulatedCard):
    """On an address of its own, so that it replies to the fixed port. It is deaf once after it is configured."""

    def __init__(self, stream, bytes_per_s=PACE_BYTES_PER_S, demo=None, deaf=False, address="127.0.0.2"):
        super().__init__(stream, bytes_per_s, address)
        self.commands, self._demo, self._deaf = [], demo, deaf

    def obey(self, code, data):
        self.commands.append((code, data))
        if self._deaf and [code for code, _ in self.commands[-2:-1]] == [CONFIGURE]:
            return
        if code == RESET_RADAR and self._demo:
            self._demo.reset()
        self.reply(STATUS, 0)
        super().obey(code, data)

    @property
    def codes(self):
        return [code for code, _ in self.commands]


@contextmanager
def rig(platform, stream, **options):
    """A demo with its card. Samples flow only once the demo runs, and streams them."""

    def while_running():
        if not demo.running.wait(5) or demo.given["lvdsStreamCfg"][2] == "0":
            return
        yield from stream()

    with Demo(platform, **options) as demo, RealCard(while_running, demo=demo) as card:
        yield demo, card
