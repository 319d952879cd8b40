"""A run's task shards as encrypted files, and their way through Ray Data to the workers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from mmsign.formats.stores.dataset import Labels
from mmsign.models.evaluation.trials import Signer, group_by_signer
from mmsign.operators.features import Features
from mmsign.pipelines.runtime.cluster import quiet_ray_data
from mmsign.pipelines.runtime.sealing import RunKey

Rows = Iterable[tuple[Labels, Features | None]]


@dataclass(frozen=True)
class ShardFiles:
    """A shard is a folder of pieces, one from each batch of rows that held some of its signers.

    So the rows are read once, in whatever order they lie. What a killed run leaves behind, nobody can open.
    """

    system: Any
    root: str
    key: RunKey

    def write(self, piece: str, rows: Rows, shard_of: Mapping[str, int]) -> None:
        shards = defaultdict(list)
        for labels, features in rows:
            shards[shard_of[labels.claimed]].append((labels, features))
        for shard, own in shards.items():
            self.system.create_dir(f"{self.root}/{shard}")
            with self.system.open_output_stream(f"{self.root}/{shard}/{piece}") as file:
                file.write(self.key.seal(own))

    def read(self, shard: int) -> list[Signer]:
        return self._opened(self._pieces(shard))

    def stream(self, turns: Sequence[Sequence[int]]) -> Iterator[dict[int, list[Signer]]]:
        """Each turn's shards. Ray Data fetches the next turn during this one, and only this process decrypts it."""
        with ThreadPoolExecutor(1) as fetcher:
            coming = fetcher.submit(self._fetched, turns[0])
            for following in [*turns[1:], ()]:
                fetched, coming = coming.result(), fetcher.submit(self._fetched, following)
                yield {shard: self._opened(pieces) for shard, pieces in fetched.items()}

    def _fetched(self, shards: Sequence[int]) -> dict[int, list[bytes]]:
        """A dataset for each turn, taken whole. One that waits for its reader spins, and takes most of a core."""
        if not shards:
            return {}
        import ray.data

        quiet_ray_data()
        wanted = ray.data.from_items([{"shard": shard} for shard in shards], override_num_blocks=1)
        # Training workers may hold every CPU, and a task that asked for one would wait for ever.
        rows = wanted.map_batches(self._fetch, batch_size=None, batch_format="pyarrow", num_cpus=0)
        batches: Any = rows.iter_batches(batch_size=None, batch_format="pyarrow")
        return {row["shard"]: row["pieces"] for batch in batches for row in batch.to_pylist()}

    def _opened(self, pieces: Iterable[bytes]) -> list[Signer]:
        return group_by_signer(row for piece in pieces for row in self.key.open(piece))

    def _fetch(self, shards: pa.Table) -> pa.Table:
        pieces = [self._pieces(shard) for shard in shards["shard"].to_pylist()]
        return shards.append_column("pieces", pa.array(pieces, pa.list_(pa.large_binary())))

    def _pieces(self, shard: int) -> list[bytes]:
        from pyarrow.fs import FileSelector

        found = []
        for piece in self.system.get_file_info(FileSelector(f"{self.root}/{shard}", allow_not_found=True)):
            with self.system.open_input_stream(piece.path) as file:
                found.append(file.read())
        return found


@contextmanager
def shard_files(system: Any, root: str) -> Iterator[ShardFiles]:
    """An empty place for them, under a new key. Ray must be running."""
    system.delete_dir_contents(root, missing_dir_ok=True)
    try:
        yield ShardFiles(system, root, RunKey())
    finally:
        with suppress(OSError):
            system.delete_dir(root)
