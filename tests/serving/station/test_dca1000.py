import socket
import threading
import time
from dataclasses import replace

import dpkt
import numpy as np
import pytest
from mock_radar import RESET_CARD, START, STATUS, RealCard
from support import SMALL, radar, refused, words

from mmsign.formats import Capture, read_capture
from mmsign.formats.radar.settings import read_profile
from mmsign.serving.station import dca1000
from mmsign.serving.station import radar as starting
from mmsign.serving.station.emulator import datagrams
from mmsign.serving.station.radar import Radar


def received(card, profile=SMALL, notices=None):
    with Radar(card.card, profile).streaming([].append if notices is None else notices.append, "sign") as stream:
        return np.concatenate(list(stream.frames))


def real_traffic(path):
    with path.open("rb") as file:
        return [dpkt.ethernet.Ethernet(frame).data.data for _, frame in dpkt.pcap.UniversalReader(file)]


def never():
    threading.Event().wait(5)
    yield from ()


def test_a_real_cards_own_bytes_give_its_frame(outside_data):
    """Nothing of the emulator takes part: each reply and packet is the real card's, from a port of its own."""
    capture = read_capture(path := outside_data / "radar/udp/test_one_frame.pcap")
    traffic, heard = real_traffic(path), []
    replies = {udp.data[2]: udp.data for udp in real_traffic(path.with_name("test_cmd.pcap"))}
    assert {udp.sport for udp in traffic} == {1024}
    with socket.socket(type=socket.SOCK_DGRAM) as listener, socket.socket(type=socket.SOCK_DGRAM) as sender:
        listener.bind(("127.0.0.2", 0))
        sender.bind(("127.0.0.2", 0))
        card = dca1000.Card("127.0.0.2", listener.getsockname()[1], sender.getsockname()[1])
        ports = {4096: card.command_port, 4098: card.data_port}

        def answer():
            while 6 not in heard:
                heard.append(listener.recv(64)[2])
                sender.sendto(replies[heard[-1]], ("127.0.0.1", card.command_port))
                for udp in traffic[5:] if heard[-1] == START else ():
                    sender.sendto(udp.data, ("127.0.0.1", ports[udp.dport]))

        (thread := threading.Thread(target=answer, daemon=True)).start()
        with dca1000.connected(card) as connection:
            assert connection.version() == "2.8"
        with Radar(card, capture.profile).streaming([].append, "") as stream:
            assert np.array_equal(np.concatenate(list(stream.frames)), words(capture))
            assert stream.receiver.radar_stopped
        thread.join()
    assert heard[1:-1] == [udp.data[2] for udp in traffic[:5]]


def test_the_emulator_sends_the_real_cards_bytes(outside_data):
    capture = read_capture(path := outside_data / "radar/udp/test_one_frame.pcap")
    assert list(datagrams(capture)) == [udp.data for udp in real_traffic(path) if udp.dport == 4098]


def test_the_commands_are_those_of_other_clients():
    with RealCard(lambda: datagrams(radar(0))) as card:
        received(card)
    sent = [dca1000.command_bytes(*command).hex() for command in card.commands]
    # As OpenRadar's source spells them out.
    assert sent[2:4] == ["5aa50300060001020102031eaaee", "5aa50b000600c005350c0000aaee"]


def test_loss_reordering_repeats_and_a_deaf_spell_cost_only_the_lost_packet(monkeypatch):
    monkeypatch.setattr(dca1000, "REPLY_S", 0.2)
    packets, expected = list(datagrams(radar(0))), words(radar(0))
    packets[0], packets[1], packets[20], packets[25] = packets[1], packets[0], packets[25], packets[20]
    packets[100] = packets[99]
    expected.reshape(-1)[100 * 728 : 101 * 728] = 0
    with RealCard(lambda: packets, deaf=True) as card:
        assert np.array_equal(received(card), expected)


def test_only_the_cards_address_is_heard(monkeypatch):
    monkeypatch.setattr(dca1000, "REPLY_S", 0.05)
    with socket.socket(type=socket.SOCK_DGRAM) as other:
        other.bind(("127.0.0.3", 0))

        def with_strays():
            for datagram in datagrams(radar(0)):
                yield datagram
                other.sendto(datagram[:10] + bytes(1456), ("127.0.0.1", card.card.data_port))
                other.sendto(bytes.fromhex("5aa50a008000aaee"), ("127.0.0.1", card.card.command_port))

        with RealCard(with_strays) as card:
            assert np.array_equal(received(card), words(radar(0)))
            card.obey = lambda code, _: other.sendto(dca1000.command_bytes(code), ("127.0.0.1", card.card.command_port))
            with refused("no_card", "127.0.0.2.*this PC is 127.0.0.1"):
                received(card)


def test_the_operator_may_take_longer_than_a_silence_to_start_the_radar(monkeypatch):
    monkeypatch.setattr(dca1000, "SILENCE_S", 0.15)
    monkeypatch.setattr(starting, "FIRST_PACKET_S", 0.15)

    def late():
        time.sleep(0.35)
        yield from datagrams(radar(0))

    with RealCard(late) as card:
        assert np.array_equal(received(card, notices=(notices := [])), words(radar(0)))
    assert card.codes.count(RESET_CARD) == 1
    assert notices[0] == "sign, once the radar is started" and "lvdsStreamCfg" in notices[1]


def test_a_fault_is_told_at_each_try_and_then_raised(monkeypatch):
    monkeypatch.setattr(starting, "FIRST_PACKET_S", 0.01)
    with RealCard(never) as card, refused("no_samples", "ribbon cable"):
        Radar(card.card, SMALL).retried(lambda: received(card), (notices := []).append)
    assert card.codes.count(START) == 3 and [text[-8:] for text in notices] == ["(2 of 3)", "(3 of 3)"]


@pytest.mark.parametrize(
    ("status", "after", "code", "named"),
    [
        (0x0003, 0, "no_samples", "the card reports"),
        (0x0040, 0, "card_fault", "SW2.5"),
        (0x0080, 100, "card_fault", "memory overflowed"),
        (0x0200, 100, "card_fault", "keep up"),
    ],
)
def test_the_cards_reports_are_named(status, after, code, named):
    def reporting():
        packets = list(datagrams(radar(0)))
        yield from packets[:after]
        card.reply(STATUS, status)
        yield from packets[after:] if after else never()

    with RealCard(reporting) as card, refused(code, named):
        received(card)


def test_the_late_end_of_an_earlier_recording_is_not_this_ones():
    with RealCard(never) as card, dca1000.connected(card.card) as connection:
        card.obey = lambda code, _: (card.reply(STATUS, 0x0100 if code == START else 0), card.reply(code, 0))
        with connection.recording(SMALL) as receiver:
            assert not receiver.radar_stopped


def test_a_refused_command_and_a_playback_image_are_named():
    with RealCard(never) as card, dca1000.connected(card.card) as connection:
        card.obey = lambda code, _: card.reply(code, 0x4402 if code == 0x0E else 1)
        with refused("card_refused", "playback"):
            connection.version()
        with refused("card_refused", "ALIVE"):
            connection.send(dca1000.Command.ALIVE)


def test_the_ports_are_free_at_once_and_a_taken_one_is_named():
    with RealCard(lambda: datagrams(radar(0))) as card, socket.socket(type=socket.SOCK_DGRAM) as other:
        with Radar(card.card, SMALL).streaming([].append, ""):
            pass
        other.bind(("127.0.0.1", card.card.data_port))
        with refused("port_taken", str(card.card.data_port)):
            received(card)


def test_a_count_that_began_earlier_still_gives_whole_frames():
    profile = replace(SMALL, samples=256, sample_rate_hz=8 * SMALL.sample_rate_hz)
    frames = np.random.default_rng(0).integers(-99, 99, (3, profile.loops, profile.loop_words), np.int16)
    with RealCard(lambda: list(datagrams(Capture.from_words(profile, frames)))[100:]) as card:
        assert np.array_equal(received(card, profile), frames[1:])


def test_falling_behind_ends_the_recording(monkeypatch):
    monkeypatch.setattr(dca1000, "QUEUED_BYTES", 50 * 1462)
    with (
        RealCard(lambda: datagrams(radar(0))) as card,
        dca1000.connected(card.card) as connection,
        connection.recording(SMALL) as receiver,
        refused("fell_behind"),
    ):
        for _ in receiver.frames():
            time.sleep(0.2)


def test_the_usual_linux_buffer_is_named_as_too_small(monkeypatch):
    monkeypatch.setattr(dca1000, "BUFFER_BYTES", 212_992)
    (caution,) = Radar(dca1000.Card("127.0.0.2"), read_profile("reference")).cautions()
    assert "25 ms" in caution and "net.core.rmem_max" in caution
    assert not list(Radar(dca1000.Card("127.0.0.2"), SMALL).cautions())
