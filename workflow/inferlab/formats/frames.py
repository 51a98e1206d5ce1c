"""A user's DataFrame, as the rows that it would be if it were saved as Parquet."""

from dataclasses import replace

import pandas as pd
import pyarrow as pa

from inferlab.errors import InputError
from inferlab.formats.cells import Rows
from inferlab.formats.headers import FRAME, column_name, column_names
from inferlab.formats.langfuse_usage import with_whole_counts
from inferlab.formats.layouts import Kind, Table
from inferlab.formats.settings import FileLayout


def _rows(frame: pd.DataFrame) -> Rows:
    """Indexed by position. A level of the index is a column too, if it has a name or holds times."""
    if frame.columns.nlevels > 1:
        raise InputError(
            f"{FRAME} has {frame.columns.nlevels} levels of column names. Give each column one name."
        )
    names = column_names(FRAME, list(frame.columns), "columns")
    cells = frame.set_axis(names, axis="columns").reset_index(drop=True)
    for place, label in enumerate(frame.index.names):
        level = frame.index.levels[place] if isinstance(frame.index, pd.MultiIndex) else frame.index
        unnamed = "timestamp" if level.dtype.kind in "mM" else ""
        if (name := unnamed if label is None else column_name(label)) and name not in cells:
            cells[name] = frame.index.get_level_values(place)
    is_labelled_by_position = isinstance(frame.index, pd.RangeIndex) and frame.index.equals(cells.index)
    return Rows(FRAME, cells, "row" if is_labelled_by_position else "row at position")


def _plain(cells: pd.Series) -> pd.Series:
    """In one of the dtypes that files are read as. Arrow's lists stay, since hashes are wanted as such."""
    dtype = cells.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return _plain(pd.Series(dtype.categories).reindex(cells.cat.codes).set_axis(cells.index))
    if isinstance(dtype, pd.SparseDtype):
        return _plain(cells.sparse.to_dense())
    if isinstance(dtype, pd.ArrowDtype) and dtype.type is not list:
        return _plain(pa.array(cells).to_pandas().set_axis(cells.index))
    return cells.infer_objects() if cells.dtype == object else cells


def frame_table(frame: pd.DataFrame, kind: Kind, stated: FileLayout, max_rows: int) -> Table:
    """Only the columns that hold a field are looked at, and none is copied unless its dtype calls for it."""
    if len(frame) > max_rows:
        raise InputError(f"{FRAME} has {len(frame):,} rows, more than the limit of {max_rows:,}.")
    if not len(frame):
        raise InputError(f"{FRAME} has no rows.")
    table = kind.table_of(with_whole_counts(_rows(frame)), stated)
    used = pd.DataFrame({name: _plain(table.rows.frame[name]) for name in table.layout.paths()}, copy=False)
    return table._replace(rows=replace(table.rows, frame=used))
