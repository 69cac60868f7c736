"""The ties of a network as a file lists them, and which of its names say who hears whom."""

import re
from dataclasses import dataclass, field

import numpy as np

from .tables import name_key

# Of two names that a file has for one role, the earlier is taken.
SEEKERS = (
    "seeker advisee mentee protege protégé pupil student apprentice learner child follower "
    "listener asker respondent nominator ego source src from"
)
ADVISERS = (
    "adviser advisor mentor teacher supervisor expert parent leader followee followed speaker "
    "nominee alter target dst dest destination to"
)
# Names that mark a header, but leave the direction open.
_NEUTRAL = (
    "node vertex name id person people actor agent user member individual friend colleague "
    "partner employee author who whom sender receiver recipient head tail first second left right "
    "start end origin column col var"
)


@dataclass
class Ties:
    """Each of `seekers` hears the one beside it in `advisers`, and is heard back if `mutual`.

    Attributes:
        direction: Who hears whom, in the file's own terms.
        nodes: Any more, who may have no ties.
    """

    seekers: list[str]
    advisers: list[str]
    weights: np.ndarray
    mutual: np.ndarray
    direction: str
    nodes: list[str] = field(default_factory=list)


def stem(name: str) -> str:
    """A column's name without what only says that it identifies somebody: MentorID is mentor."""
    return re.sub(r"(?<=..)(node|user)?(id|name)?s?$", "", name_key(name), count=1)


def is_role(name: str) -> bool:
    """Whether this is a usual name for either end of a tie, such as mentee or node2."""
    words = f"{SEEKERS} {ADVISERS} {_NEUTRAL}".split()
    return stem(name) in words or stem(re.sub(r"[ _.]?[12ab]$", "", name.lower())) in words


def is_reversed(file: str, seeker: str | None, adviser: str | None, ends: tuple[str, str]) -> bool:
    """For a file with no columns to name: whether the second of its two `ends` hears the first."""
    given = tuple(name and name_key(name).removesuffix("s") for name in (seeker, adviser))
    for reverse, order in (False, ends), (True, ends[::-1]):
        if all(name in (None, end) for name, end in zip(given, order, strict=True)):
            return reverse
    raise ValueError(
        f"In {file}, the seeker is {ends[0]!r} or {ends[1]!r}, and the adviser the other."
    )
