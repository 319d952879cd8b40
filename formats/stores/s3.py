"""A folder on S3. An object appears only when its upload is complete, so nothing is drafted in the bucket."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any
from urllib.parse import parse_qsl, unquote, urlsplit

import boto3
import pyarrow as pa
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from s3transfer.exceptions import RetriesExceededError
from urllib3.exceptions import HTTPError

from mmsign.formats.errors import InputError, Unavailable
from mmsign.formats.files import LOCK
from mmsign.formats.stores.folder import UNFINISHED, Changed, FileInfo, Folder
from mmsign.formats.stores.s3_lease import Lease, status_of

READ_AHEAD_BYTES = 256 << 10
"""Parquet's small columns lie side by side, and then cost one request together."""
ATTEMPTS = 5


@dataclass(frozen=True, repr=False)
class S3Folder(Folder):
    settings: tuple[tuple[str, str], ...] = ()
    """For boto3's client."""

    @staticmethod
    def from_url(url: str) -> "S3Folder":
        """Takes the URL as Arrow does, so that one spelling serves mmsign, Ray and the user's own programs."""
        parts = urlsplit(url)
        if parts.scheme != "s3" or not parts.hostname:
            raise InputError("bad_location", "a location is a folder, or a URL such as s3://bucket/prefix")
        options = dict(parse_qsl(parts.query))
        endpoint = options.get("endpoint_override", "")
        if endpoint and "://" not in endpoint:
            endpoint = f"{options.get('scheme', 'https')}://{endpoint}"
        settings = {
            "endpoint_url": endpoint,
            "region_name": options.get("region"),
            "verify": options.get("tls_ca_file_path"),
            "aws_access_key_id": unquote(parts.username or ""),
            "aws_secret_access_key": unquote(parts.password or ""),
        }
        root = parts.netloc.rpartition("@")[2] + unquote(parts.path).rstrip("/")
        return S3Folder(root, settings=tuple((name, value) for name, value in settings.items() if value))

    def _object(self, name: str) -> dict[str, str]:
        bucket, _, key = self.path(name).partition("/")
        return {"Bucket": bucket, "Key": key}

    @contextmanager
    def _client(self) -> Iterator[Any]:
        """Throttling, a timeout or expired credentials say nothing about the data."""
        try:
            yield _connected(self.settings)
        except (BotoCoreError, ClientError, Boto3Error, RetriesExceededError, HTTPError) as error:
            if isinstance(error, ClientError) and error.response["Error"]["Code"] == "NoSuchBucket":
                raise InputError("bad_location", f"there is no bucket {self.root.partition('/')[0]}") from error
            raise Unavailable("storage", f"s3://{self.root} cannot be used now ({error}); nothing is lost") from error

    @contextmanager
    def _lock(self) -> Iterator[None]:
        with self._client() as client, Lease(client, self._object(LOCK), self.writer).held(f"s3://{self.root}"):
            for name in self.files(UNFINISHED):  # Release 0.1.0 drafted here.
                self.delete(name)
            yield

    @contextmanager
    def _changing(self) -> Iterator[Any]:
        with self._client() as client:
            if not (self.writer and Lease(client, self._object(LOCK), self.writer).is_ours()):
                raise self._lock_lost()
            yield client

    def files(self, within: str = "", *, recursive: bool = False) -> dict[str, FileInfo]:
        root, start = self._object(""), self._object(f"{within}/" if within else "")["Key"]
        with self._client() as client:
            pages = client.get_paginator("list_objects_v2").paginate(
                Bucket=root["Bucket"], Prefix=start, **({} if recursive else {"Delimiter": "/"})
            )
            listed = [one for page in pages for one in page.get("Contents", ()) if not one["Key"].endswith("/")]
        return {one["Key"].removeprefix(root["Key"]): _info(one) for one in sorted(listed, key=lambda one: one["Key"])}

    def open(self, name: str) -> pa.NativeFile:
        with self._client() as client:
            try:
                head = client.head_object(**self._object(name))
            except ClientError as error:
                if status_of(error) == 404:
                    raise FileNotFoundError(self.path(name)) from None
                raise
        reader = _ObjectReader(self, name, head["ContentLength"], head["ETag"])
        return pa.PythonFile(io.BufferedReader(reader, READ_AHEAD_BYTES), "r")

    def read_range(self, name: str, tag: str, start: int, stop: int) -> bytes:
        """Only from the version with this entity tag: bytes of two versions together would look like damage."""
        with self._client() as client:
            try:
                answer = client.get_object(**self._object(name), IfMatch=tag, Range=f"bytes={start}-{stop - 1}")
            except ClientError as error:
                if status_of(error) in (404, 412):
                    raise Changed.of(f"s3://{self.path(name)}") from None
                raise
            return answer["Body"].read()

    def download(self, name: str, path: Path) -> None:
        with self._client() as client:
            client.download_file(**self._object(name), Filename=str(path))

    def draft(self) -> AbstractContextManager[IO[bytes]]:
        """It has no name on the local disk, so not even a kill leaves it there."""
        return tempfile.TemporaryFile()

    def publish(self, draft: IO[bytes], name: str, *, durable: bool = True) -> None:
        draft.seek(0)
        with self._changing() as client:
            client.upload_fileobj(draft, **self._object(name))

    def move(self, name: str, to: str) -> None:
        with self._changing() as client:
            client.copy(self._object(name), **self._object(to))  # In parts, as one request stops at 5 GiB.
        self.delete(name)

    def delete(self, name: str) -> None:
        with self._changing() as client:
            try:
                client.head_object(**self._object(name))
            except ClientError as error:
                if status_of(error) == 404:  # A versioned bucket would keep a marker of even this deletion.
                    return
                raise
            client.delete_object(**self._object(name))


class _ObjectReader(io.RawIOBase):
    def __init__(self, folder: S3Folder, name: str, size: int, tag: str) -> None:
        self._folder, self._name, self._size, self._tag = folder, name, size, tag
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        stop = min(self._position + len(buffer), self._size)
        if stop <= self._position:
            return 0
        data = self._folder.read_range(self._name, self._tag, self._position, stop)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def _info(listed: dict[str, Any]) -> FileInfo:
    return FileInfo(listed["Size"], round(listed["LastModified"].timestamp() * 1000) * 1_000_000)


@cache
def _connected(settings: tuple[tuple[str, str], ...]) -> Any:
    config = Config(
        retries={"mode": "standard", "total_max_attempts": ATTEMPTS},
        connect_timeout=10,
        max_pool_connections=32,
        # Not every S3 server knows the newer checksums, and shards and parts carry their own.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    return boto3.Session().client("s3", config=config, **dict(settings))
