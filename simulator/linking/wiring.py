"""`Wiring`: one group's links to others, and its boards, which others read."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..checks import as_floats, choices
from ..engine.layout import BOARDS, LINKS, NOW, Column
from ..engine.members import Members
from ..engine.routine import Routine
from ..engine.table import Batch
from ..links import Link
from .boards import Board, read_cells, read_rows
from .published import publishing_class


class Reading(NamedTuple):
    """A linked field, with the board of each group that it reads."""

    field: str
    link: Link
    boards: list[Board]


class Wiring:
    def __init__(self, members: Members, routine: Routine) -> None:
        self._members, self._routine, self._table = members, routine, members.table
        self.name, self.links = routine.setup.name, members.links
        self.readings: list[Reading] = []
        self.boards: dict[str, Board] = {}
        #: Whether it has any link or board. A wake-up must then `read` first, and `publish` last.
        self.is_used = bool(self.links)
        #: The groups that it reads, and those that read it. Either may include itself.
        self.sources: list[Wiring] = []
        self.readers: list[Wiring] = []
        #: Looks up the groups' names, and brings linked groups that lag behind up to the present.
        self.get_ready: Callable[[], None] | None = None
        for field, link in self.links.items():
            self._check_served(f"The link {link}")
            if not link.of:
                self._check_field(field, link, self)

    @property
    def has_partners(self) -> bool:
        return any(other is not self for other in (*self.sources, *self.readers))

    @property
    def follows_graphs(self) -> bool:
        return any(link.edges for link in self.links.values())

    # Setting up

    def find_sources(self, groups: Mapping[str, "Wiring"]) -> dict[str, list["Wiring"]]:
        """The groups that each linked field reads, or an error that names what is wrong."""
        found = {}
        for field, link in self.links.items():
            for name in link.of:
                if name not in groups:
                    raise ValueError(
                        f"{self._members.fields[field]} of group {self.name!r} is {link}, but "
                        f"there is no group {name!r}. {choices(name, groups)}"
                    )
            found[field] = [groups[name] for name in link.of] or [self]
            for source in found[field]:
                source._check_served(f"The link {link} of group {self.name!r}")
                self._check_field(field, link, source)
                if link.edges:
                    source._check_size(link, link.edges.shape[1], len(source._table))
            if link.edges:
                self._check_size(link, link.edges.shape[0], len(self._table))
        return found

    def connect(self, sources: Mapping[str, Sequence["Wiring"]]) -> None:
        for field, link in self.links.items():
            boards = [source._board_for(link, self) for source in sources[field]]
            self.readings.append(Reading(field, link, boards))
            self.sources += sources[field]
        self.locate()

    def _board_for(self, link: Link, reader: "Wiring") -> Board:
        self.is_used = True
        self.readers.append(reader)
        if link.column not in self.boards:
            board = self.boards[link.column] = Board()
            board.resize(self._table.size, len(self._table))
            board.write(self._table.rows(), self._present(link.column, self._table.rows()))
            self.locate()
            self.watch_attributes(self._table.rows())
        board = self.boards[link.column]
        if link.edges:
            board.is_on_graph = True
        else:
            board.keep_total()
        return board

    def locate(self) -> None:
        """Work out the addresses that kernels follow."""
        compiled, rows = self._routine.setup.compiled, []
        for number, (field, link, boards) in enumerate(self.readings):
            target, edges = self._members.cells[field] if compiled else number, link.edges
            graph = [0, 0, 0, 0]
            if edges:
                weights = 0 if edges.weights is None else edges.weights.ctypes.data
                graph = [
                    edges.starts.ctypes.data,
                    edges.heard.ctypes.data,
                    weights,
                    len(edges.heard),
                ]
            for board in boards:
                rows.append([target, link.is_mean, board is boards[-1], board.address, *graph])
        self._table.set_constant(LINKS, np.array(rows, float).reshape(-1, 8))
        columns = [(self._column(name), board) for name, board in self.boards.items()]
        written = [(column.code, board.address) for column, board in columns if column is not None]
        self._table.set_constant(BOARDS, np.array(written, float).reshape(-1, 2))

    def _check_served(self, subject: str) -> None:
        setup = self._routine.setup
        if self._routine.activity and setup.compiled:
            raise ValueError(
                f"{subject} needs the agents of group {self.name!r} to act in time order, which a "
                f"compiled {setup.kind.__name__} does not. Use a subclass with `compiled = False`."
            )

    def _check_field(self, field: str, link: Link, source: "Wiring") -> None:
        target, kinds = self._members.fields[field], source._readable()
        if link.column not in kinds:
            raise ValueError(
                f"{target} is {link}, but group {source.name!r} has no numeric column "
                f"{link.column!r}. {choices(link.column, kinds)}"
            )
        is_weighted = link.edges and link.edges.weights is not None
        is_whole = not link.is_mean and not is_weighted and kinds[link.column] is not float
        if target.kind is bool or (target.kind is int and not is_whole):
            raise TypeError(f"{target} is {link}, which needs a field annotated float.")

    def _readable(self) -> dict[str, type]:
        """The columns that a link may read, with their kinds."""
        columns = {name: self._column(name) for name in self._routine.attributes if name != "now"}
        kinds = {name: column.kind for name, column in columns.items() if column is not None}
        return {name: self._members.fields[name].kind for name in self._members.numeric} | kinds

    def _check_size(self, link: Link, nodes: int, size: int) -> None:
        if nodes != size:
            raise ValueError(
                f"The graph of the link to {link.column!r} has {nodes:,} nodes, but group "
                f"{self.name!r} has {size:,} agents."
            )

    # Births, deaths and other changes from outside

    def check_resize(self, born: int, change: int) -> None:
        on_graph = self.follows_graphs or any(board.is_on_graph for board in self.boards.values())
        if on_graph and born and change:
            raise ValueError(
                f"Group {self.name!r} has an agent for each node of a link's graph, so none can be "
                "added or removed."
            )
        for link in self.links.values():
            if link.edges and change:
                self._check_size(link, link.edges.shape[0], change)
                if not link.of:
                    self._check_size(link, link.edges.shape[1], change)

    def watch_attributes(self, rows: np.ndarray) -> None:
        """Have these plain agents publish a field whenever it is set, by whomever."""
        fields = frozenset(self.boards) & self._members.fields.keys()
        if fields and not self._routine.setup.compiled:
            kind: Any = self._routine.setup.kind
            for agent in self._members.agents(rows):
                agent.__class__ = publishing_class(kind, frozenset(fields))

    def publish_one(self, row: int, name: str, value: float) -> None:
        if self.get_ready:
            self.get_ready()
        self.boards[name].write(
            np.array([row]), as_floats(str(self._members.fields[name]), [value])
        )

    def resized(self) -> None:
        moved = [board.resize(self._table.size, len(self._table)) for board in self.boards.values()]
        if any(moved):
            for wiring in {self, *self.readers}:
                wiring.locate()

    def left(self, rows: np.ndarray) -> None:
        for board in self.boards.values():
            board.write(rows, np.zeros(len(rows)))
        self.resized()

    def kept(self, rows: np.ndarray) -> None:
        for board in self.boards.values():
            board.keep(rows)

    def republish(self, rows: np.ndarray, names: Collection[str]) -> None:
        """These columns of these agents have changed outside a wake-up."""
        for name, board in self.boards.items():
            if name in names:
                board.write(rows, self._present(name, rows))

    def _present(self, name: str, rows: np.ndarray) -> np.ndarray:
        column, routine = self._column(name), self._routine
        if column is None:
            return self._members.get(name, rows)
        if column.is_cell or not routine.predict:
            return self._table.get(column, rows)
        now = routine.setup.clock.now
        return self._table.run([routine.predict], rows, [(NOW, now)], [column])[0]

    def _column(self, name: str) -> Column | None:
        """Where a column is, unless it is an attribute of plain agents.

        For a vector or a matrix, a link reads the number that the trace shows under its name.
        """
        if name in self._members.fields:
            return self._members.cells.get(name)
        attribute = self._routine.attributes[name]
        return attribute if isinstance(attribute, Column) else self._routine.traced.get(name)

    # Wake-ups that Python drives

    def read(self, rows: np.ndarray) -> None:
        """Fill the linked fields of agents who are about to wake."""
        if self.get_ready:
            self.get_ready()
        if not self.readings:
            return
        members, fields = self._members, [reading.field for reading in self.readings]
        if self._routine.setup.compiled:
            read_cells(self._table.address, rows)
            return
        values = np.column_stack([members.get(field, rows) for field in fields]).astype(float)
        read_rows(self._table.address, rows, values)
        for field, column in zip(fields, values.T, strict=True):
            members.set(field, rows, column)

    def publish(self, batch: Batch) -> None:
        """Write to the boards what these agents have at the end of their wake-up."""
        for name, board in self.boards.items():
            column = self._column(name)
            if column is not None:
                board.write(batch.rows, batch[column])
