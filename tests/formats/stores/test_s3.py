import time

import pytest
from support import extracted, refused

from mmsign.formats import Unavailable
from mmsign.formats.stores import s3_lease
from mmsign.formats.stores.archive import Archive
from mmsign.formats.stores.folder import Folder
from mmsign.pipelines.ingest import ingest
from mmsign.pipelines.samples import Samples
from mmsign.serving.service.erasure import erase_signer


def test_source_archive_and_features_may_all_be_on_s3_and_no_draft_ever_is(dataset, bucket):
    source, archive, features = map(bucket.url, ("data", "archive", "features"))
    for path in dataset.iterdir():
        bucket.client.put_object(Bucket=bucket.name, Key=f"data/{path.name}", Body=path.read_bytes())
    assert [ingest(one, archive).done for one in (source, bucket.url("data/manifest.csv"))] == [8, 0]
    assert extracted(archive, features).done == 8
    assert len(Samples(features, "radar").signers()) == 2
    others = {key.partition("/")[2] for key in bucket.every_key_ever() if not key.startswith("data/")}
    assert sorted(name.partition("-")[0] for name in others) == [
        "_archive.json",
        "_features.json",
        "_lock",
        "part",
        "shard",
    ]


@pytest.mark.parametrize("fault", [(503, "SlowDown"), (400, "ExpiredToken"), (400, "RequestTimeout")])
def test_a_failure_of_s3_is_never_taken_for_damage(dataset, bucket, fault):
    ingest(dataset, archive := bucket.url("archive"))
    extracted(archive, features := bucket.url("features"))
    for work in (lambda: extracted(archive, bucket.url("more")), lambda: list(Samples(features, "radar").rows())):
        for spared in (0, 2, 4):  # Failing later each time: in a footer, then among the samples.
            reads = iter(range(1000))
            bucket.before = lambda _, path, __, reads=reads, spared=spared: (
                path.endswith(".parquet") and next(reads) > spared and fault
            )
            with pytest.raises(Unavailable) as caught:
                work()
            assert "delete" not in str(caught.value)
    with refused("storage"):
        list(erase_signer("default", "A", [archive], [features], []))


def test_a_shard_that_is_replaced_while_it_is_read_is_read_again(dataset, bucket):
    ingest(dataset, archive := bucket.url("archive"))
    reads = iter(range(1000))

    def erase_in_mid_read(method, path, _):
        if method == "GET" and "/shard-" in path and next(reads) == 2:
            Archive(archive).erase(lambda labels: labels.signer == "A")

    bucket.before = erase_in_mid_read
    outcome = extracted(archive, bucket.url("features"))
    assert (outcome.done, outcome.erased, outcome.set_aside) == (4, 4, [])


def test_a_killed_writers_lock_lapses_and_a_living_ones_does_not(bucket, monkeypatch):
    monkeypatch.setattr(s3_lease, "LAPSE_S", 1.5)
    monkeypatch.setattr(s3_lease, "RENEW_S", 0.1)
    bucket.client.put_object(**(place := {"Bucket": bucket.name, "Key": "folder/_lock"}), Body=b"killed 1")
    rival = s3_lease.Lease(bucket.client, place, "rival")
    assert not rival._take()
    with Folder.at(bucket.url("folder")).locked() as folder:
        time.sleep(2.5)
        assert not rival._take()
        folder.write("a", b"1")
    assert rival._take()


def test_a_server_without_conditional_writes_is_refused(bucket):
    bucket.before = lambda _, __, environ: [environ.pop(f"HTTP_IF_{n}MATCH", None) for n in ("", "NONE_")] and None
    with refused("bad_location", "conditional writes"):
        Archive(bucket.url("archive"), create=True)


def test_a_mistyped_bucket_is_no_outage(bucket):
    with refused("bad_location", "no bucket"):
        Archive(bucket.url("archive").replace(bucket.name, "mistyped"), create=True)
