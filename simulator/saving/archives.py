"""Saved results and studies: a CSV file for each table, and a JSON file that describes them.

The format is set out in docs/saved-results.md.
"""

import json
import math
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .csv_files import column_type, empty_table, flat, read_csv, write_csv
from .folder import Folder, PathLike, Writer

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
_KINDS = ("results", "study")
_EVEN_IF_EMPTY = ("summary", "runs")


@cache
def package_version() -> str:
    from importlib.metadata import version

    return version("beliefsim")


def save(
    folder: PathLike, kind: str, facts: Mapping[str, Any], tables: Mapping[str, "pd.DataFrame"]
) -> Path:
    """Write the tables and `kind`.json in place of what beliefsim wrote there before."""
    files: dict[str, Writer] = {}
    layouts = {}
    for name, table in tables.items():
        file = f"{name}.csv" if len(table) or name in _EVEN_IF_EMPTY else None
        layouts[name] = {
            "file": file,
            "rows": len(table),
            "index": [level for level in table.index.names if level is not None],
            "columns": {str(label): column_type(column) for label, column in flat(table).items()},
        }
        if file:
            files[file] = partial(write_csv, table)
    head = {"format": f"beliefsim {kind}", "format_version": FORMAT_VERSION}
    description = _strict({**head, **facts, "tables": layouts})
    text = json.dumps(description, indent=2, ensure_ascii=False, default=str) + "\n"
    files[f"{kind}.json"] = lambda stream: stream.write(text.encode())
    target = Folder(folder)
    target.replace_all(files)
    return target.path


def load(folder: PathLike, kind: str) -> tuple[dict[str, Any], dict[str, "pd.DataFrame"]]:
    """The facts and the tables that `save` wrote."""
    path = Folder(folder).path
    file = path / f"{kind}.json"
    if not file.is_file():
        others = [other for other in _KINDS if (path / f"{other}.json").is_file()]
        advice = f" Use {others[0].title()}.load for what is there." if others else ""
        if not others and any(Folder(path).private.glob("*.jsonl")):
            advice = " A sweep there is unfinished: call it again, with the same out=."
        raise FileNotFoundError(f"There is no {file.name} in {path}.{advice}")
    try:
        facts = json.loads(file.read_bytes(), object_hook=_restored)
        version, layouts = int(facts["format_version"]), facts["tables"]
    except (ValueError, KeyError, TypeError):
        raise ValueError(f"{file} is damaged, or was not written by beliefsim.") from None
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{file} has format {version}, and this beliefsim reads up to {FORMAT_VERSION}. "
            "Upgrade beliefsim to open it."
        )
    return facts, {name: _table(path, layout) for name, layout in layouts.items()}


def _table(folder: Path, layout: Mapping[str, Any]) -> "pd.DataFrame":
    if layout["rows"]:
        file = folder / layout["file"]
        try:
            table = read_csv(file, layout["columns"])
            if len(table) != layout["rows"]:
                raise ValueError(f"it has {len(table):,} rows in place of {layout['rows']:,}")
        except (ValueError, KeyError) as error:
            raise ValueError(f"{file} has been changed since it was saved: {error}") from None
    else:
        table = empty_table(layout["columns"])
    return table.set_index(layout["index"]) if layout["index"] else table


def _strict(value: Any) -> Any:
    """JSON has no infinity or NaN, so they are written as {"float": "inf"}."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    return value


def _restored(item: dict[str, Any]) -> Any:
    special = list(item) == ["float"] and item["float"] in ("inf", "-inf", "nan")
    return float(item["float"]) if special else item
