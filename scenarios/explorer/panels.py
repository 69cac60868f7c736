"""The widgets: `build`'s arguments, the player, and the means to step in."""

from collections.abc import Callable
from functools import partial
from typing import Any

from bokeh.layouts import column, row
from bokeh.models import Button, Select, Slider, TextInput, Tooltip

from .controls import Choice, Number, controls_of, number_in
from .frames import Frame, Picture
from .recipes import Model, Recipe, new_seed
from .session import Session

#: Hands the session something to do.
Ask = Callable[[Callable[[Session], None]], None]

_DURATIONS = {"slow": 60.0, "normal": 15.0, "fast": 4.0}  # seconds for a whole run
_WRAPS = {"flex-wrap": "wrap"}
_EVERY_GROUP = "every group"
_WIDE: dict[str, Any] = {"sizing_mode": "stretch_width"}


def _on_change(widget: Any, function: Callable[[Any], None], name: str = "value") -> None:
    widget.on_change(name, lambda attr, old, new: function(new))


def _button(label: str, pressed: Callable[[], None], **options: Any) -> Button:
    button = Button(label=label, **options)
    button.on_click(lambda event: pressed())
    return button


def _slider(css_class: str, **options: Any) -> Slider:
    """One that shows no number of its own, which would be its position."""
    bare = {"title": None, "show_value": False, "tooltips": False}
    return Slider(start=0, css_classes=[css_class], **bare, **_WIDE, **options)


class Arguments:
    """A control for each argument of `build`, and one for the seed."""

    def __init__(self, model: Model, recipe: Recipe, ask: Ask) -> None:
        self._ask = ask
        rows = []
        for control in controls_of(model.scenario.build, recipe.arguments):
            value = recipe.arguments.get(control.argument.name)
            if isinstance(control, Number):
                rows.append(self._number(control, value))
            else:
                rows.append(self._choice(control, value))
        self.root = column(*rows, self._seed(recipe.seed), name="arguments", **_WIDE)

    def _number(self, control: Number, value: float | None) -> Any:
        name, stops = control.argument.name, control.stops
        box = TextInput(value=_as_text(value), placeholder="default", width=108, **_labels(control))
        if len(stops) < 2:
            self._when_read(box, control.accept, partial(self._set, name))
            return box
        at = len(stops) // 2 if value is None else control.nearest_stop(value)
        slider = _slider(f"slider-{name}", end=len(stops) - 1, value=at, align="end")
        slider.update(margin=(5, 12, 12, 8), styles=_faded_if_unknown(value))
        is_typing = False

        def slid(stop: float) -> None:
            if not is_typing and stop in range(len(stops)):
                box.value = _as_text(stops[int(stop)])

        def typed(number: float | None) -> None:
            nonlocal is_typing
            self._set(name, number)
            slider.styles = _faded_if_unknown(number)
            if number is not None:
                is_typing = True  # the slider follows, without rounding what was typed
                slider.value = control.nearest_stop(number)
                is_typing = False

        _on_change(slider, slid)
        self._when_read(box, control.accept, typed)
        return row(box, slider, **_WIDE)

    def _when_read(
        self, box: TextInput, read: Callable[[str], Any], use: Callable[[Any], None]
    ) -> None:
        """Use what is typed in a box or, if it cannot be read, put back what was there."""

        def changed(attr: str, old: str, new: str) -> None:
            try:
                value = read(new)
            except ValueError as error:
                box.value = old
                self._ask(partial(Session.complain, error=error))
            else:
                use(value)

        box.on_change("value", changed)

    def _choice(self, control: Choice, value: object) -> Select:
        words = {None: "default", True: "yes", False: "no"}
        values = {
            words[each] if each is None or isinstance(each, bool) else str(each): each
            for each in control.values
        }
        shown = next(label for label, each in values.items() if each == value)
        menu = Select(options=list(values), value=shown, **_labels(control), **_WIDE)

        def picked(label: object) -> None:
            if label in values:
                self._set(control.argument.name, values[str(label)])

        _on_change(menu, picked)
        return menu

    def _seed(self, seed: int) -> Any:
        box = TextInput(title="seed", value=str(seed), width=108, css_classes=["seed"])
        self._when_read(box, _seed_in, lambda new: self._ask(partial(Session.set_seed, seed=new)))
        draw = _button("New luck", lambda: box.update(value=str(new_seed())), align="end")
        return row(box, draw)

    def _set(self, name: str, value: object) -> None:
        self._ask(partial(Session.set_argument, name=name, value=value))


def _faded_if_unknown(value: float | None) -> dict[str, str]:
    """The slider cannot show a default that `build` works out for itself."""
    return {"opacity": "0.35" if value is None else "1"}


def _as_text(value: float | None) -> str:
    return "" if value is None else repr(value).removesuffix(".0")


def _seed_in(typed: str) -> int:
    if not typed.strip().isdecimal():
        raise ValueError(f"Write the seed as a whole number, not as {typed[:40]!r}.")
    return int(typed)


def _labels(control: Number | Choice) -> dict[str, Any]:
    name, text = control.argument.name, control.argument.help
    return {
        "title": name.replace("_", " "),
        "description": text and Tooltip(content=text, position="right"),
        "css_classes": [f"argument-{name}"],
    }


class Player:
    """Play, pause, step, reset and pin, with a slider for the time."""

    def __init__(self, ask: Ask) -> None:
        self._is_playing = self._has_pin = False
        self._play = _button(
            "Play",
            lambda: ask(Session.pause if self._is_playing else Session.play),
            button_type="primary",
            width=72,
        )
        step = _button("Step", lambda: ask(Session.step))
        reset = _button("Reset", lambda: ask(Session.reset))
        self._pin = _button(
            "Pin this run", lambda: ask(Session.unpin if self._has_pin else Session.pin), width=100
        )
        speed = Select(options=list(_DURATIONS), value="normal", css_classes=["speed"])
        _on_change(speed, lambda name: ask(lambda s: s.set_duration(_DURATIONS[name])))
        self._time = _slider("time", end=1, value=0, align="center", margin=(5, 16), min_width=120)
        _on_change(self._time, lambda at: ask(lambda s: s.go_to(float(at))), "value_throttled")
        parts = [self._play, step, reset, speed, self._time, self._pin]
        self.root = row(*parts, name="player", styles=_WRAPS, **_WIDE)

    def show(self, frame: Frame) -> None:
        self._is_playing, picture = frame.is_playing, frame.picture
        self._play.label = "Pause" if self._is_playing else "Play"
        if picture:
            self._has_pin = picture.pinned is not None
            self._pin.label = "Unpin" if self._has_pin else "Pin this run"
            self._time.update(end=picture.last or picture.step, step=picture.step)
            self._time.value = picture.now


class SteppingIn:
    """Changes a group's field, or shocks the state, at the time that is shown."""

    def __init__(self, ask: Ask) -> None:
        self._ask = ask
        self._parameters: dict[str, tuple[str, ...]] = {}
        self._groups: dict[str, tuple[str, ...]] = {}  # what each item of the menu stands for
        self._group = Select(css_classes=["group"], width=120)
        self._field = Select(css_classes=["field"], width=120)
        self._how = Select(options=["times", "set to"], value="times", css_classes=["how"])
        self._amount = TextInput(value="2", width=60, css_classes=["amount"])
        self._size = TextInput(value="1", width=60, css_classes=["size"])
        self._variable = Select(visible=False, css_classes=["variable"])
        self._undo = _button("Undo", lambda: ask(Session.undo), disabled=True)
        _on_change(self._group, lambda _: self._offer_fields())
        self._changer = _button("Change", self._change)
        self._shocker = _button("Shock the state", self._shock)
        parts = [self._group, self._field, self._how, self._amount, self._changer]
        parts += [self._size, self._variable, self._shocker, self._undo]
        for first_of_its_kind in (self._size, self._undo):
            first_of_its_kind.margin = (5, 5, 5, 16)
        self.root = row(*parts, name="stepping_in", styles=_WRAPS, **_WIDE)

    def show(self, picture: Picture) -> None:
        self._undo.disabled = not picture.changes
        self._changer.disabled = picture.is_over or not any(picture.parameters.values())
        self._shocker.disabled = picture.is_over
        self._shocker.visible = self._size.visible = picture.has_state
        self._variable.visible = bool(picture.variables)
        _offer(self._variable, list(picture.variables))
        if picture.parameters != self._parameters:
            self._parameters = picture.parameters
            each: dict[str, tuple[str, ...]] = {name: (name,) for name in picture.parameters}
            self._groups = {_EVERY_GROUP: tuple(each), **each} if len(each) > 1 else each
            _offer(self._group, list(self._groups))
            self._offer_fields()

    def _picked_groups(self) -> tuple[str, ...]:
        return self._groups.get(str(self._group.value), ())

    def _offer_fields(self) -> None:
        fields = [field for name in self._picked_groups() for field in self._parameters[name]]
        _offer(self._field, list(dict.fromkeys(fields)))

    def _change(self) -> None:
        field, amount = str(self._field.value), self._amount.value
        groups = tuple(name for name in self._picked_groups() if field in self._parameters[name])
        multiplies = self._how.value == "times"
        self._ask(
            lambda s: s.change_field(groups, field, number_in("the amount", amount), multiplies)
        )

    def _shock(self) -> None:
        size, variable = self._size.value, str(self._variable.value) or None
        self._ask(lambda s: s.shock(number_in("the shock", size), variable))


def _offer(menu: Select, options: list[str]) -> None:
    value = menu.value if menu.value in options else next(iter(options), "")
    menu.update(options=options, value=value)
