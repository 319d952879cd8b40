import pytest
from mock_radar import PACE_BYTES_PER_S

from mmsign.serving.station import dca1000, demo_firmware, emulator, radar


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(dca1000, "SILENCE_S", 1.0)
    monkeypatch.setattr(dca1000, "AFTER_STOP_S", 0)
    monkeypatch.setattr(dca1000, "POLL_S", 0.005)
    monkeypatch.setattr(emulator, "POLL_S", 0.005)
    monkeypatch.setattr(demo_firmware, "POLL_S", 0.05)
    monkeypatch.setattr(radar, "RETRY_S", 0)
    monkeypatch.setattr(emulator, "bytes_per_s", lambda _: PACE_BYTES_PER_S)


@pytest.fixture
def at_card(monkeypatch):
    """Gives the options that name an emulated card, and has the command line use its ports."""

    def options(emulated):
        card = emulated.card
        monkeypatch.setattr(dca1000.Card.__init__, "__defaults__", (card.command_port, card.data_port))
        return f"--card {card.address}"

    return options
