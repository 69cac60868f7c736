"""Tables as CSV files that read back exactly, and whose text a spreadsheet will not run."""

import re
from collections.abc import Mapping
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

# Text that a spreadsheet takes for a formula gets an apostrophe in front. So does such text behind
# apostrophes of its own, which lets a reader take exactly one off again.
_FORMULA = r"('*[=+\-@\t\r])"
_GUARD, _UNGUARD = (f"^{_FORMULA}", r"'\1"), (f"^'{_FORMULA}", r"\1")
_KINDS = {
    "floating": "float64",
    "mixed-integer-float": "float64",
    "integer": "Int64",
    "boolean": "boolean",
}
_WHOLE_LIMITS = {"integer": 2**63 - 1, "mixed-integer-float": 2**53}  # beyond which digits are lost
_LARGEST_BLOCK = 2**31 - 1  # bytes


def flat(table: "pd.DataFrame") -> "pd.DataFrame":
    """The table with the named levels of its index as columns."""
    named = [name for name in table.index.names if name is not None and name not in table]
    return table.reset_index(named) if named else table


def column_type(column: "pd.Series") -> str:
    """The pandas type that a column has when it is read back, or "text"."""
    import pandas as pd

    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype | pd.SparseDtype):
        return column_type(column.astype(object))
    if dtype.kind == "M":  # the reader takes years of four digits only
        return str(dtype) if column.dropna().dt.year.between(1, 9999).all() else "text"
    if dtype.kind in "biuf":
        return str(dtype.name) if getattr(dtype, "itemsize", 8) <= 8 else "text"
    if column.empty:
        return str(dtype)
    inferred = pd.api.types.infer_dtype(column)
    if inferred in _WHOLE_LIMITS:
        largest = max((abs(int(x)) for x in column if isinstance(x, Integral)), default=0)
        if largest > _WHOLE_LIMITS[inferred]:
            return "text"
    return _KINDS.get(inferred, "text")


def column_types(table: "pd.DataFrame") -> dict[str, str]:
    """The `column_type` of each column in the table's file, by its header."""
    types = {}
    for label, column in flat(table).items():
        if as_text(label) in types:
            raise ValueError(f"A table with two columns named {label} cannot be saved. Rename one.")
        types[as_text(label)] = column_type(column)
    return types


def write_csv(table: "pd.DataFrame", stream: BinaryIO) -> None:
    import pyarrow as pa
    from pyarrow import csv

    table = flat(table)
    arrays = [_arrow_array(column) for _, column in table.items()]
    names = [re.sub(*_GUARD, as_text(name)) for name in table.columns]
    csv.write_csv(pa.table(arrays, names), stream, csv.WriteOptions(batch_size=16_384))


def as_text(value: object) -> str:
    """Any object as text that UTF-8 can hold, with no array in it rounded or cut short."""
    if not isinstance(value, str):
        value = str(_in_full(value))
    return value if value.isascii() else value.encode(errors="backslashreplace").decode()


def _in_full(value: Any) -> object:
    """The value with its arrays as lists, and its tables and columns as dicts."""
    if hasattr(value, "axes") and hasattr(value, "to_dict"):
        is_plain_column = value.ndim == 1 and list(value.index) == list(range(len(value)))
        if is_plain_column or all(axis.is_unique for axis in value.axes):
            return _in_full(value.tolist() if is_plain_column else value.to_dict())
        return _in_full(value.reset_index().to_numpy(object))
    if getattr(value, "shape", ()) and hasattr(value, "__array__"):
        array = np.asarray(value)
        return _in_full(array.tolist()) if array.dtype.hasobject else array.tolist()
    if type(value) in (list, tuple):
        return type(value)(map(_in_full, value))
    if type(value) is dict:
        return {key: _in_full(item) for key, item in value.items()}
    return value


def _arrow_array(column: "pd.Series") -> "pa.Array":
    import pandas as pd
    import pyarrow as pa
    from pyarrow import compute

    kind = column_type(column)
    if kind == "text":
        if not _is_plain_text(column):
            column = column.astype(object).map(as_text, na_action="ignore")
        text = pa.array(column.astype("string"), pa.large_string())
        return compute.replace_substring_regex(text, *_GUARD)
    if column.dtype.kind == "O" or isinstance(column.dtype, pd.SparseDtype):
        column = column.astype(object).where(column.notna(), None)
    return pa.array(column.astype(_stored_type(kind)))


def _is_plain_text(column: "pd.Series") -> bool:
    """Whether it is text in Arrow's form already, which spares a call for each cell."""
    return getattr(column.dtype, "storage", None) == "pyarrow" and column.dtype.type is str


def _stored_type(kind: str) -> str:
    if kind.startswith("bool"):
        return "Int8"  # R and Stata would take "true" and "false" for text
    return "float64" if kind == "float16" else kind


def read_csv(file: Path, types: Mapping[str, str]) -> "pd.DataFrame":
    """What `write_csv` wrote, given each column's `column_type`."""
    import pyarrow as pa
    from pyarrow import compute, csv

    headers = {re.sub(*_GUARD, name): kind for name, kind in types.items()}
    schema = pa.Schema.from_pandas(empty_table(headers), preserve_index=False)
    read_as = {"text": pa.large_string(), "float16": pa.float64()}
    arrow = {name: read_as.get(kind, schema.field(name).type) for name, kind in headers.items()}
    read = partial(
        csv.read_csv,
        file,
        parse_options=csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        convert_options=csv.ConvertOptions(
            column_types=arrow,
            include_columns=list(headers),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    try:
        cells = read()
    except pa.ArrowInvalid:
        # Blocks of 1 MB are read in parallel, but a row must fit in one, and an array may not.
        cells = read(csv.ReadOptions(block_size=min(file.stat().st_size + 1, _LARGEST_BLOCK)))
    arrays = [
        compute.replace_substring_regex(array, *_UNGUARD) if kind == "text" else array
        for array, kind in zip(cells.columns, types.values(), strict=True)
    ]
    table = pa.table(arrays, list(types)).to_pandas(integer_object_nulls=True)
    return table.astype({name: kind for name, kind in types.items() if kind != "text"})


def empty_table(types: Mapping[str, str]) -> "pd.DataFrame":
    import pandas as pd

    kinds: dict[str, Any] = {n: object if kind == "text" else kind for n, kind in types.items()}
    return pd.DataFrame({name: pd.Series(dtype=kind) for name, kind in kinds.items()})
