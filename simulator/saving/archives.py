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

from .csv_files import as_text, column_types, empty_table, read_csv, write_csv
from .folder import Folder, Kind, PathLike, Writer
from .swapping import backups

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSIONS = {"results": 2, "study": 1}
_EVEN_IF_EMPTY = ("summary", "runs")


@cache
def package_version() -> str:
    from importlib.metadata import version

    return version("beliefsim")


def save(
    folder: PathLike,
    kind: Kind,
    facts: Mapping[str, object],
    tables: Mapping[str, "pd.DataFrame"],
    keep_added: bool = False,
) -> Path:
    """Write the tables and `kind`.json, under the rules of `Folder.write_save`."""
    files: dict[str, Writer] = {}
    layouts = {}
    for name, table in tables.items():
        file = f"{name}.csv" if len(table) or name in _EVEN_IF_EMPTY else None
        layouts[name] = {
            "file": file,
            "rows": len(table),
            "index": [as_text(level) for level in table.index.names if level is not None],
            "columns": column_types(table),
        }
        if file:
            files[file] = partial(write_csv, table)
    head = {"format": f"beliefsim {kind}", "format_version": FORMAT_VERSIONS[kind]}
    description = _strict({**head, **facts, "tables": layouts})
    text = json.dumps(description, indent=2, ensure_ascii=False, default=str) + "\n"
    files[f"{kind}.json"] = lambda stream: stream.write(text.encode(errors="backslashreplace"))
    target = Folder(folder)
    target.write_save(kind, files, keep_added=keep_added)
    return target.path


def load(folder: PathLike, kind: Kind) -> tuple[dict[str, Any], dict[str, "pd.DataFrame"]]:
    """The facts and the tables that `save` wrote."""
    file = _description(Folder(folder), kind)
    try:
        facts = json.loads(file.read_bytes(), object_hook=_restored)
        version, layouts = int(facts["format_version"]), facts["tables"]
    except (ValueError, KeyError, TypeError):
        raise ValueError(f"{file} is damaged, or was not written by beliefsim.") from None
    if version > FORMAT_VERSIONS[kind]:
        raise ValueError(
            f"{file} has format {version}, and this beliefsim reads up to "
            f"{FORMAT_VERSIONS[kind]}. Upgrade beliefsim to open it."
        )
    return facts, {name: _table(file.parent, layout) for name, layout in layouts.items()}


def _description(folder: Folder, kind: Kind) -> Path:
    """The JSON file of the last whole save: in a backup, if a later save was killed midway."""
    places = [folder.path] if folder.saved else backups(folder.private)
    for place in places:
        if (place / f"{kind}.json").is_file():
            return place / f"{kind}.json"
    advice = ""
    if folder.saved:
        advice = f" Use {folder.saved.title()}.load for what is there."
    elif any(folder.private.glob("*.jsonl")):
        advice = " A sweep there is unfinished: call it again, with the same out=."
    raise FileNotFoundError(f"There is no {kind}.json in {folder.path}.{advice}")


def _table(folder: Path, layout: Mapping[str, Any]) -> "pd.DataFrame":
    if layout["rows"] and layout["columns"]:
        file = folder / layout["file"]
        try:
            table = read_csv(file, layout["columns"])
            if len(table) != layout["rows"]:
                raise ValueError(f"it has {len(table):,} rows in place of {layout['rows']:,}")
        except (ValueError, KeyError) as error:
            raise ValueError(f"{file} has been changed since it was saved: {error}") from None
    else:
        table = empty_table(layout["columns"]).reindex(range(layout["rows"]))
    return table.set_index(layout["index"]) if layout["index"] else table


def _strict(value: object) -> object:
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


def _restored(item: dict[str, Any]) -> object:
    special = list(item) == ["float"] and item["float"] in ("inf", "-inf", "nan")
    return float(item["float"]) if special else item
