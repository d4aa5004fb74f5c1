"""Parquet."""

import math
from collections.abc import Iterator
from typing import BinaryIO

import pandas as pd
import pyarrow.parquet as parquet

from fitsmith.data.schema import check_width


def read_parquet(source: BinaryIO, part_bytes: float) -> Iterator[pd.DataFrame]:
    # With no buffer, a whole group of rows is read at once, and a file may be a single group.
    file = parquet.ParquetFile(source, buffer_size=2**16, pre_buffer=False)
    check_width(len(file.schema_arrow))
    if math.isinf(part_bytes):
        tables = iter([file.read()])
    else:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        size = sum(group.total_byte_size for group in groups) / max(file.metadata.num_rows, 1)
        tables = file.iter_batches(1 + int(part_bytes / max(size, 16 * len(file.schema_arrow), 1)))
    indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    # An index that only counts is stored as its bounds, which Arrow drops from a part of the file.
    counts = [index for index in indexes if isinstance(index, dict) and index["name"] is not None]
    done = 0
    for table in tables:
        frame = table.to_pandas(integer_object_nulls=True)
        for index in counts:
            whole = pd.RangeIndex(index["start"], index["stop"], index["step"], name=index["name"])
            if len(whole) == file.metadata.num_rows:
                frame.index = whole[done : done + len(frame)]
        done += len(frame)
        named = [name for name in frame.index.names if name is not None and name not in frame]
        yield (frame.reset_index(named) if named else frame).reset_index(drop=True)
