"""Arrays of any shape as Parquet's nested lists, which every reader knows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Floats = NDArray[np.float32]


def nested_type(axes: int) -> pa.DataType:
    return pa.list_(nested_type(axes - 1)) if axes else pa.float32()


def to_column(values: Sequence[Floats | None], axes: int) -> pa.Array:
    """One array or None for each row. The arrays may differ in every length, but not in their number of axes."""
    present = [value for value in values if value is not None]
    column = pa.array(np.concatenate([np.empty(0, np.float32), *(one.ravel() for one in present)], dtype=np.float32))
    for axis in range(axes - 1, 0, -1):
        lengths = (np.full(np.prod(value.shape[:axis]), value.shape[axis]) for value in present)
        column = pa.ListArray.from_arrays(np.concatenate([[0], *lengths]).cumsum().astype(np.int32), column)
    ends = np.cumsum([0, *(0 if value is None else len(value) for value in values)], dtype=np.int32)
    return pa.ListArray.from_arrays(ends, column, mask=pa.array([value is None for value in values], pa.bool_()))


def to_rows(table: pa.Table) -> list[dict[str, Any]]:
    """With each nested list as an array, and not copied."""
    nested = [field.name for field in table.schema if _is_nested(field.type)]
    rows = table.drop_columns(nested).to_pylist()
    for name in nested:
        for row, cell in zip(rows, table[name]):
            row[name] = _array(cell) if cell.is_valid else None
    return rows


def _is_nested(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind)


def _array(cell: pa.ListScalar) -> Floats:
    shape, values = [len(cell)], cell.values
    while _is_nested(values.type):
        shape.append(len(values[0]))
        values = values.flatten()
    return values.to_numpy().reshape(shape)
