"""A run's task shards as encrypted files, and their way through Ray Data to the workers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from mmsign.formats.stores.dataset import Labels
from mmsign.models.evaluation.trials import Signer, group_by_signer
from mmsign.operators.features import Features
from mmsign.pipelines.runtime.cluster import quiet_ray_data
from mmsign.pipelines.runtime.sealing import RunKey

READ_AHEAD_BYTES = 32 << 20
"""Of a worker's coming turns, beside the very next. Ray Data would otherwise read on until its store is half full."""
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
        import ray.data

        quiet_ray_data()
        wanted = ray.data.from_items([{"shards": list(turn)} for turn in turns], override_num_blocks=len(turns))
        options = wanted.context.execution_options
        options.preserve_order = True
        options.resource_limits = ray.data.ExecutionResources.for_limits(object_store_memory=READ_AHEAD_BYTES)
        # Training workers may hold every CPU, and a task that asked for one would wait for ever.
        fetched = wanted.map_batches(
            self._fetch, batch_size=None, batch_format="pyarrow", num_cpus=0, compute=ray.data.TaskPoolStrategy(size=1)
        )
        for batch in fetched.iter_batches(batch_size=1, batch_format="pyarrow", prefetch_batches=0):
            yield {
                shard.as_py(): self._opened(piece.as_buffer() for piece in pieces)
                for shard, pieces in zip(batch["shards"][0], batch["pieces"][0])
            }

    def _opened(self, pieces: Iterable[bytes]) -> list[Signer]:
        return group_by_signer(row for piece in pieces for row in self.key.open(piece))

    def _fetch(self, turns: pa.Table) -> pa.Table:
        pieces = [[self._pieces(shard) for shard in turn] for turn in turns["shards"].to_pylist()]
        return turns.append_column("pieces", pa.array(pieces, pa.list_(pa.list_(pa.large_binary()))))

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
