import os
import threading
from dataclasses import replace
from pathlib import Path

import dpkt
import numpy as np
import pytest
from support import SMALL, pen, plain_server, radar, refused, words

from mmsign.formats import Capture, InputError, Labels, Unavailable, read_capture, read_dataset, write_capture
from mmsign.formats.radar.live_frames import FrameAssembler
from mmsign.formats.radar.packets import pcap_packets
from mmsign.formats.stores.dataset import write_manifest
from mmsign.serving.client import Client
from mmsign.serving.service import access
from mmsign.serving.station import dca1000, emulator, station
from mmsign.serving.station.emulator import played
from mmsign.serving.station.station import Radar, Station
from mmsign.serving.store.store import Store


@pytest.fixture
def client(monkeypatch):
    monkeypatch.setattr(dca1000, "SILENCE_S", 1.0)
    with (
        plain_server(store := Store()) as url,
        Client(url, access.create_key(store, access.local_caller("bank"), "admin")) as client,
    ):
        client.enrol("=A", *map(radar, range(5)))
        yield client


def sped_up(frames):
    """Played four times as fast as it was recorded."""
    return Capture.from_words(replace(SMALL, frame_period_s=0.025, idle_s=1e-4), frames)


def with_rest(capture):
    rest = np.repeat(words(capture)[:1], 40, axis=0)
    return np.concatenate([rest, words(capture), rest])


@pytest.mark.parametrize("thin", [False, True])
def test_a_played_signature_gets_its_verdict(client, thin):
    for frames, expected in ((with_rest(radar(6)), True), (words(radar(0, signer=1)), False)):
        with played(sped_up(frames)) as player:
            assert Station(client, Radar(player, SMALL), thin=thin, reconnects=False).take("=A").accepted == expected


def test_the_kept_capture_is_the_signature_and_little_else(client, tmp_path):
    with played(sped_up(stream := with_rest(radar(6)))) as player:
        Station(client, Radar(player, SMALL), spool=tmp_path / "spool", reconnects=False).take("=A")
    (entry,) = read_dataset(tmp_path / "spool")
    assert (entry.labels.signer, entry.labels.tenant, entry.labels.label) == ("=A", "bank", "unlabelled")
    assert words(entry.read()).tobytes() in stream.tobytes() and entry.read().frames < radar(6).frames + 11
    assert client.verify("=A", entry.path).reason == "replay"
    assert sorted(path.suffix or path.name for path in (tmp_path / "spool").iterdir()) == [
        ".bin",
        ".cfg",
        ".csv",
        "_lock",
    ]
    assert not any(path.stat().st_mode & 0o077 for path in (tmp_path / "spool").iterdir())


def test_only_what_the_service_enrolled_is_kept_as_genuine(client, tmp_path):
    def enrol(capture):
        with played(sped_up(words(capture))) as player:
            Station(client, Radar(player, SMALL), enrolling=True, spool=tmp_path / "spool", reconnects=False).take("=A")

    enrol(radar(6))
    with refused("duplicate"):
        enrol(radar(0))
    assert [entry.labels.label for entry in read_dataset(tmp_path / "spool")] == ["genuine", "unlabelled"]


@pytest.mark.parametrize("known_by", ["settings", "manifest"])
def test_a_played_simulation_is_kept_as_simulated(client, mmsign, known_by):
    write_capture(Path("a.bin"), replace(radar(6), simulated=known_by == "settings"))
    if known_by == "manifest":
        write_manifest(Path(), [Labels("a.bin", "someone", "genuine", simulated=True)])
    key = client.headers["Authorization"].split()[1]
    assert mmsign(f"station --url {client.url} --key {key} --replay a.bin --signer =A --keep spool")[0] == 0
    (entry,) = read_dataset("spool")
    assert entry.labels.simulated and entry.read().simulated


def test_a_stream_that_breaks_off_is_started_again_and_not_judged(client, monkeypatch):
    plays, whole = [], emulator.datagrams

    def first_cut_short(capture):
        plays.append(True)
        return whole(capture if len(plays) > 1 else sped_up(words(capture)[:65]))

    monkeypatch.setattr(emulator, "datagrams", first_cut_short)
    monkeypatch.setattr(station, "RECONNECT_S", 0)
    with played(sped_up(with_rest(radar(6)))) as player:
        assert Station(client, Radar(player, SMALL)).take("=A").accepted
    assert len(plays) == 2


def test_the_client_names_what_it_cannot_reach_or_find(client):
    with refused("unknown_signer"):
        client.verify("nobody?#", pen(0))
    with pytest.raises(Unavailable, match="cannot be reached") as caught:
        Client("http://127.0.0.1:9", "key", pauses_s=[0]).me()
    assert not isinstance(caught.value, InputError)


def test_the_radar_is_sent_its_settings_over_the_serial_port():
    (radar_end, port), heard = os.openpty(), []

    def answer():
        for line in open(radar_end, "rb", 0, closefd=False):  # noqa: SIM115
            heard.append(line.strip().decode())
            os.write(radar_end, b"Error -1\nmmwDemo:/>" if b"bad" in line else b"Done\nmmwDemo:/>")

    threading.Thread(target=answer, daemon=True).start()
    with dca1000.chirping(os.ttyname(port), "% note\nadcCfg 2 1\nsensorStart\n"):
        assert heard == ["sensorStop", "flushCfg", "adcCfg 2 1", "sensorStart"]
    with refused("radar_refused"), dca1000.chirping(os.ttyname(port), "flushCfg\nbad 1"):
        pass


def test_our_commands_are_those_that_a_real_card_answered(outside_data):
    with (outside_data / "radar/udp/test_cmd.pcap").open("rb") as file:
        packets = [dpkt.ethernet.Ethernet(frame).data for _, frame in dpkt.pcap.UniversalReader(file)]
    payloads = {
        bytes(packet.data.data) for packet in packets if isinstance(getattr(packet, "data", None), dpkt.udp.UDP)
    }
    for code, _ in dca1000.start_commands(SMALL):
        assert dca1000.REPLY.pack(dca1000.HEAD, code, 0, dca1000.FOOT) in payloads
    assert dca1000.command_bytes(*dca1000.start_commands(SMALL)[2]).hex() == "5aa50300060001020102031eaaee"


def test_real_packets_reassemble_live(outside_data):
    capture = read_capture(path := outside_data / "radar/udp/test_one_frame.pcap")
    assembler = FrameAssembler(capture.profile)
    with path.open("rb") as file:
        frames = [frame for packet in pcap_packets(file) for frame in assembler.push(packet)]
    assert np.array_equal(np.concatenate(frames), words(capture))
