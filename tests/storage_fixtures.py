"""A small data set, and places to put what is made of it."""

import logging
import threading
import uuid

import boto3
import pytest
from support import pen, radar

from mmsign.formats import Labels, write_capture, write_pen
from mmsign.formats.stores import s3, s3_lease
from mmsign.formats.stores.dataset import write_manifest


@pytest.fixture
def dataset(tmp_path):
    """Two signers, each with two captures and two pen files."""
    (folder := tmp_path / "data").mkdir()
    listed = []
    for signer, name in enumerate("AB"):
        for number in range(2):
            write_capture(folder / f"{name}{number}.bin", radar(number, signer))
            write_pen(folder / f"{name}{number}.csv", pen(number, signer))
            listed += [
                Labels(f"{name}{number}{end}", name, "genuine", date=f"2026-0{number + 1}-01")
                for end in (".bin", ".csv")
            ]
    write_manifest(folder, listed)
    return folder


class Bucket:
    """A versioned bucket of a local S3 server. `before` sees each request, and may answer it with an S3 error."""

    def __init__(self, port):
        self.name, self.before = f"b{uuid.uuid4().hex}", lambda method, path, environ: None
        self._options = f"?endpoint_override=127.0.0.1:{port}&scheme=http&region=us-east-1"
        self.client = boto3.client("s3", "us-east-1", endpoint_url=f"http://127.0.0.1:{port}")

    def url(self, prefix):
        return f"s3://{self.name}/{prefix}{self._options}"

    def every_key_ever(self):
        listed = self.client.list_object_versions(Bucket=self.name)
        return {one["Key"] for kind in ("Versions", "DeleteMarkers") for one in listed.get(kind, ())}


@pytest.fixture
def bucket(monkeypatch):
    from moto.moto_server.werkzeug_app import create_backend_app
    from werkzeug.serving import make_server

    for name, value in {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "EC2_METADATA_DISABLED": "true"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setattr(s3, "ATTEMPTS", 1)
    monkeypatch.setattr(s3_lease, "POLL_S", 0.05)
    moto, one_at_a_time = create_backend_app("s3"), threading.Lock()

    def server(environ, respond):
        if fault := opened.before(environ["REQUEST_METHOD"], environ["PATH_INFO"], environ):
            respond(f"{fault[0]} Error", [("Content-Type", "application/xml")])
            return [f"<Error><Code>{fault[1]}</Code><Message>{fault[1]}</Message></Error>".encode()]
        with one_at_a_time:  # S3 checks a write's condition and makes the write in one step. Moto takes two.
            return list(moto(environ, respond))

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    listening = make_server("127.0.0.1", 0, server, threaded=True)
    threading.Thread(target=listening.serve_forever, args=(0.05,), daemon=True).start()
    opened = Bucket(listening.port)
    opened.client.create_bucket(Bucket=opened.name)
    opened.client.put_bucket_versioning(Bucket=opened.name, VersioningConfiguration={"Status": "Enabled"})
    yield opened
    listening.shutdown()


@pytest.fixture(params=["disk", "s3"])
def place_for(request, tmp_path):
    """Gives the location of a folder by its name."""
    return request.getfixturevalue("bucket").url if request.param == "s3" else lambda name: str(tmp_path / name)
