"""Tables as CSV files that read back exactly, and whose text a spreadsheet will not run."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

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


def flat(table: "pd.DataFrame") -> "pd.DataFrame":
    """The table with the named levels of its index as columns."""
    named = [name for name in table.index.names if name is not None and name not in table]
    return table.reset_index(named) if named else table


def column_type(column: "pd.Series") -> str:
    """The pandas type that a column has when it is read back, or "text"."""
    import pandas as pd

    if column.dtype.kind in "biufM" or column.empty:
        return str(column.dtype)
    kind = _KINDS.get(pd.api.types.infer_dtype(column), "text")
    return "text" if kind == "Int64" and column.dropna().abs().max() >= 2**63 else kind


def write_csv(table: "pd.DataFrame", stream: BinaryIO) -> None:
    import pyarrow as pa
    from pyarrow import compute, csv

    table, arrays = flat(table), []
    for _, column in table.items():
        if (kind := column_type(column)) == "text":
            column = column.map(_in_full) if column.dtype == object else column
            text = pa.array(column.astype("string"), pa.string())
            arrays.append(compute.replace_substring_regex(text, *_GUARD))
        else:
            # R and Stata would take "true" and "false" for text.
            arrays.append(pa.array(column.astype("Int8" if kind.startswith("bool") else kind)))
    names = [re.sub(*_GUARD, str(name)) for name in table.columns]
    csv.write_csv(pa.table(arrays, names), stream, csv.WriteOptions(batch_size=16_384))


def _in_full(value: Any) -> Any:
    """An array or a table in a cell as a list, since its own text is rounded and cut short."""
    if hasattr(value, "shape") and value.shape:
        return str(np.asarray(value).tolist())
    return value


def read_csv(file: Path, types: Mapping[str, str]) -> "pd.DataFrame":
    """What `write_csv` wrote, given each column's `column_type`."""
    import pyarrow as pa
    from pyarrow import compute, csv

    headers = {re.sub(*_GUARD, name): kind for name, kind in types.items()}
    schema = pa.Schema.from_pandas(empty_table(headers), preserve_index=False)
    arrow: dict[str, Any] = {
        name: pa.string() if kind == "text" else schema.field(name).type
        for name, kind in headers.items()
    }
    cells = csv.read_csv(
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
