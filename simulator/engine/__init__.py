"""The table that holds a group, and what a new kind of agent builds its wake-up from.

docs/extending.md shows how. The names here are public.
"""

from .layout import (
    AGENT,
    COLUMN,
    ESTIMATE,
    ID,
    LANES,
    NOW,
    STATE,
    WAKEUPS,
    Column,
    Layout,
    call_stage,
    column_at,
    fill,
    matrix_at,
    vector_at,
)
from .loops import run_stages
from .routine import (
    Activity,
    Columns,
    GroupSetup,
    Hook,
    Result,
    Routine,
    Setter,
    Shaped,
    Subroutine,
)
from .seats import ColumnProperty, Seat, pointers, read_shaped, seat_of
from .table import Batch, Stage, Table

__all__ = [
    "AGENT",
    "COLUMN",
    "ESTIMATE",
    "ID",
    "LANES",
    "NOW",
    "STATE",
    "WAKEUPS",
    "Activity",
    "Batch",
    "Column",
    "ColumnProperty",
    "Columns",
    "GroupSetup",
    "Hook",
    "Layout",
    "Result",
    "Routine",
    "Seat",
    "Setter",
    "Shaped",
    "Stage",
    "Subroutine",
    "Table",
    "call_stage",
    "column_at",
    "fill",
    "matrix_at",
    "pointers",
    "read_shaped",
    "run_stages",
    "seat_of",
    "vector_at",
]
