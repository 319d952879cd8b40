import re
import time
from dataclasses import replace
from io import StringIO
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from mock_radar import START, STATUS, RealCard
from support import SMALL, pen, plain_server, radar, refused, words

from mmsign.formats import Capture, InputError, Labels, Unavailable, read_dataset, write_capture
from mmsign.formats.radar.settings import cli_text
from mmsign.formats.stores.dataset import write_manifest
from mmsign.operators import extract
from mmsign.operators.radar.segmenter import Segmenter
from mmsign.serving.client import Client
from mmsign.serving.service import access
from mmsign.serving.station import dca1000, station
from mmsign.serving.station.emulator import datagrams, played
from mmsign.serving.station.station import Radar, Station
from mmsign.serving.store.store import Store, StoreConfig

TENANTS = count()


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with plain_server(store := Store(StoreConfig(tmp_path_factory.mktemp("home")))) as url:
        yield store, url, [extract(radar(number)).gated for number in range(3)]


@pytest.fixture
def client(service):
    """Of a tenant of its own, so that no test's signature is a replay of another's."""
    store, url, references = service
    with Client(url, access.create_key(store, access.local_caller(f"bank{next(TENANTS)}"), "admin")) as client:
        client.enrol("=A", *references)
        yield client


def taken(client, frames, **options):
    with played(Capture.from_words(SMALL, frames)) as card:
        return Station(client, Radar(card, SMALL, replayed=True), **options).take("=A")


def with_rest(capture):
    rest = np.repeat(words(capture)[:1], 40, axis=0)
    return np.concatenate([rest, words(capture), rest])


@pytest.mark.parametrize("thin", [False, True])
def test_a_played_signature_gets_its_verdict(client, thin):
    for frames, expected in ((with_rest(radar(6)), True), (words(radar(0, signer=1)), False)):
        assert taken(client, frames, thin=thin).accepted == expected


def test_the_kept_capture_is_the_signature_and_little_else(client, tmp_path):
    taken(client, stream := with_rest(radar(6)), spool=tmp_path / "spool")
    (entry,) = read_dataset(tmp_path / "spool")
    assert (entry.labels.signer, entry.labels.tenant, entry.labels.label) == ("=A", client.me().tenant, "unlabelled")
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
        taken(client, words(capture), enrolling=True, spool=tmp_path / "spool")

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


@pytest.mark.parametrize("thin", [False, True])
def test_a_stream_that_breaks_off_is_started_again_and_not_judged(client, thin, monkeypatch):
    plays = [with_rest(radar(6))[:65], with_rest(radar(6))]

    def play():
        monkeypatch.setattr(station, "CATCH_UP_S", 0.1 if len(plays) == 2 else 10)
        return datagrams(Capture.from_words(SMALL, plays.pop(0)))

    with RealCard(play) as card:
        assert Station(client, Radar(card.card, SMALL), thin=thin, notice=(said := []).append).take("=A").accepted
    assert not plays and "before" in said[1] and "may sign now" in said[2]


def test_a_thin_station_waits_for_a_service_that_lags_behind_the_streams_end(client, monkeypatch):
    push = Segmenter.push
    monkeypatch.setattr(Segmenter, "push", lambda *given: (found := push(*given)) and (time.sleep(0.25) or found))
    monkeypatch.setattr(station, "CATCH_UP_S", 10)
    with RealCard(lambda: datagrams(Capture.from_words(SMALL, with_rest(radar(6))[35:]))) as card:
        assert Station(client, Radar(card.card, SMALL), thin=True).take("=A").accepted
    assert card.codes.count(START) == 1


def test_a_link_that_breaks_in_a_pause_does_not_end_the_signature(client, monkeypatch):
    """Only the card's report tells a radar that was stopped from a pulled cable."""
    monkeypatch.setattr(dca1000, "SILENCE_S", 0.1)
    with RealCard(lambda: datagrams(radar(6))) as card:
        assert Station(client, Radar(card.card, SMALL)).take("=A").accepted
        reply = card.reply
        card.reply = lambda code, status: code == STATUS or reply(code, status)
        with refused("no_hand", "before the signature was complete"):
            Station(client, Radar(card.card, SMALL)).take("=A")


def test_signers_follow_one_another_at_a_real_card(client, mmsign, at_card, monkeypatch):
    plays = [radar(6), radar(0, signer=1)]
    Path("small.cfg").write_text(cli_text(SMALL))
    monkeypatch.setattr("sys.stdin", StringIO("=A\nnobody\n=A\n"))
    with RealCard(lambda: datagrams(plays.pop(0))) as card:
        key = client.headers["Authorization"].split()[1]
        status, output = mmsign(f"station --url {client.url} --key {key} {at_card(card)} --config small.cfg")
    assert status == 0 and re.search("accepted.*rejected", output, re.DOTALL) and "[unknown_signer]" in output, output


def test_a_line_of_input_binds_its_verdict(client, mmsign, monkeypatch):
    write_capture(Path("a.bin"), radar(6))
    monkeypatch.setattr("sys.stdin", StringIO(f"=A\tloan 7\t{'ab' * 32}\n"))
    assert (
        "accepted"
        in mmsign(f"station --replay a.bin --url {client.url} --key {client.headers['Authorization'][7:]}")[1]
    )
    assert client.verdicts(transaction="loan 7")[0].document_sha256 == "ab" * 32


def test_the_client_names_what_it_cannot_reach_or_find(client):
    with refused("unknown_signer"):
        client.verify("nobody?#", pen(0))
    with pytest.raises(Unavailable, match="cannot be reached") as caught:
        Client("http://127.0.0.1:9", "key", pauses_s=[0]).me()
    assert not isinstance(caught.value, InputError)
