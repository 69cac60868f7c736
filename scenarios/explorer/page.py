"""`Page`: joins one browser tab's widgets to a session, which works on another thread."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from importlib import resources
from typing import Any

import jinja2
from bokeh.document import Document
from bokeh.models import Div

from .charts import Charts, colours_of
from .frames import Frame, Picture, Selection, frame_of
from .panels import Arguments, Player, SteppingIn
from .session import Session

_WORK_SECONDS = 0.25  # before what there is so far is drawn
_FRAME_MILLISECONDS = 60  # between frames, while it plays
_PATIENCE_MILLISECONDS = 700  # before the page says that it is working

_FILES = resources.files(__package__)
_STYLE = _FILES.joinpath("page.css").read_text("utf-8")
# Every piece of HTML comes from these macros, which escape what they are given.
TEXTS: Any = jinja2.Template(
    _FILES.joinpath("texts.html").read_text("utf-8"), autoescape=True
).module


class Page:
    """Only the `worker` touches the session, and only one job of a page is with it at a time.

    Args:
        downloads: The address under which the session's files are served.
    """

    def __init__(self, document: Document, session: Session, worker: Executor, downloads: str):
        self._document, self.session, self._worker = document, session, worker
        self._downloads = downloads
        self._actions: list[Callable[[Session], None]] = []
        self._job: Future[Frame] | None = None
        self._is_outdated = self._is_showing = self._is_closed = False

        arguments = Arguments(session.model, session.recipe, self.ask)
        self._player, self._stepping_in = Player(self.ask), SteppingIn(self.ask)
        self._charts = Charts(self._redraw)
        names = ("status", "messages", "legend", "changes", "summary", "again")
        self._texts = {name: text_block(name) for name in names}
        panels = [arguments.root, self._player.root, self._stepping_in.root]
        for root in (*panels, *self._charts.roots, *self._texts.values()):
            document.add_root(root)
        document.title = session.model.scenario.question
        document.template = _FILES.joinpath("page.html").read_text("utf-8")
        document.template_variables["style"] = _STYLE
        self._start()

    def ask(self, action: Callable[[Session], None]) -> None:
        self._actions.append(action)
        self._start()

    def close(self) -> None:
        self._is_closed = True

    def _redraw(self) -> None:
        if not self._is_showing:  # a frame sets the menus too
            self._start()

    def _start(self) -> None:
        self._is_outdated = self._job is not None
        if self._job or self._is_closed:
            return
        actions, self._actions = self._actions, []
        selection = self._charts.selection
        job = self._job = self._worker.submit(self._work, actions, selection)
        job.add_done_callback(lambda _: self._finished(job, selection))
        self._document.add_timeout_callback(partial(self._explain, job), _PATIENCE_MILLISECONDS)

    def _work(self, actions: list[Callable[[Session], None]], selection: Selection) -> Frame:
        for action in actions:
            self.session.do(action)
        self.session.work(_WORK_SECONDS)
        return frame_of(self.session, selection)

    def _finished(self, job: Future[Frame], selection: Selection) -> None:
        """On the worker's thread, from which Bokeh allows only this one call."""
        if not self._is_closed and not job.cancelled():
            self._document.add_next_tick_callback(partial(self._show, job, selection))

    def _explain(self, job: Future[Frame]) -> None:
        if job is self._job:
            self._texts["status"].text = TEXTS.waiting()

    def _show(self, job: Future[Frame], selection: Selection) -> None:
        self._job, frame = None, job.result()
        self._is_showing = True
        try:
            self._player.show(frame)
            self._texts["messages"].text = TEXTS.messages(frame)
            # A menu that was changed meanwhile must not be set back.
            if frame.picture and selection == self._charts.selection:
                self._show_picture(frame.picture)
            self._texts["status"].text = TEXTS.status(frame)
        finally:
            self._is_showing = False
        if self._is_outdated or frame.is_behind:
            self._start()
        elif frame.is_playing:
            self._document.add_timeout_callback(self._start, _FRAME_MILLISECONDS)

    def _show_picture(self, picture: Picture) -> None:
        self._charts.show(picture)
        self._stepping_in.show(picture)
        colours = colours_of(list(picture.parameters))
        self._texts["legend"].text = TEXTS.legend(picture, colours)
        self._texts["changes"].text = TEXTS.changes(picture)
        self._texts["summary"].text = TEXTS.summary(picture)
        self._texts["again"].text = TEXTS.again(picture, self._downloads)


def text_block(name: str) -> Div:
    style: dict[str, Any] = {"stylesheets": [_STYLE], "css_classes": [name], "margin": 0}
    return Div(name=name, disable_math=True, sizing_mode="stretch_width", **style)
