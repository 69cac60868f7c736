"""What every command that reads a file shares: the reader's options, and a cache."""

import hashlib
import warnings
from collections.abc import Callable, Mapping
from functools import lru_cache, wraps
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Concatenate, Literal, ParamSpec, TypedDict, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

DayFirst = Annotated[bool | None, "How the data's dates such as 01/02/2024 are meant."]
DecimalMark = Annotated[Literal[".", ","] | None, "The data's decimal mark, if that is unclear."]
Sheet = Annotated[str | None, "The workbook's sheet to read.  [default: the largest]"]
HeaderLine = Annotated[int | None, "The data's line of column names; 0 if it has none."]


class Reading(TypedDict, total=False):
    """The options that settle what a data file leaves open. A command gets each as an option.

    >>> from typing import Unpack
    >>> from beliefsim.environments import read_table
    >>> def rows(data: Path, **reading: Unpack[Reading]):
    ...     return len(read_table(data, **reader_options(data, reading)))
    >>> _ = Path("pairs.csv").write_text("a,b\\nc,d\\n")
    >>> rows(Path("pairs.csv"), header=0)
    2
    """

    day_first: DayFirst
    decimal: DecimalMark
    sheet: Sheet
    header: HeaderLine


def reader_options(
    data: str | PathLike[str] | None, reading: Mapping[str, object]
) -> dict[str, Any]:
    """The keywords for `read_table`, `read_series` or `read_network`.

    Raises TypeError for an unknown option, and ValueError for one given without `data`.

    >>> reader_options("views.csv", {"day_first": True, "sheet": None})
    {'dayfirst': True}
    """
    options = {}
    for name, value in reading.items():
        if name not in Reading.__annotations__:
            raise TypeError(f"There is no argument {name!r}.")
        if value is None:
            continue
        if data is None:
            raise ValueError(f"{name} describes a file, so it needs data.")
        options["dayfirst" if name == "day_first" else name] = value
    return options


def cached_by_contents(
    read: Callable[Concatenate[Path, Arguments], Result],
) -> Callable[Concatenate[Path, Arguments], Result]:
    """Keep what `read(path, ...)` gives while the file is unchanged, for replications to share.

    Its warnings are given again at every call, so that each report has them. The other arguments
    must be hashable.

    >>> @cached_by_contents
    ... def words(path):
    ...     return path.read_text().split()
    >>> _ = Path("names.txt").write_text("Ann Bob")
    >>> words("names.txt") is words("names.txt")
    True
    """

    @wraps(read)
    def cached(path: Path, /, *arguments: Any, **keywords: Any) -> Result:
        path = Path(path).expanduser()
        with path.open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").digest()
        result, caught = _recorded(read, checksum, path, *arguments, **keywords)
        for warning in caught:
            warnings.warn(warning.message, stacklevel=2)
        return result

    return cached


def without_notes(build: Callable[..., Result], /, **arguments: Any) -> Result:
    """For a worker, which would otherwise repeat the notes on the data as raw warnings."""
    from beliefsim.environments import DataWarning

    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return build(**arguments)


@lru_cache(maxsize=4)
def _recorded(
    read: Callable[..., Any], checksum: bytes, path: Path, /, *arguments: Any, **keywords: Any
) -> tuple[Any, list[warnings.WarningMessage]]:
    """What was read, and the warnings given. The checksum only tells the cache's entries apart."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        return read(path, *arguments, **keywords), caught
