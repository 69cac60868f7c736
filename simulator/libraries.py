"""Tells a user's own code and files from those of libraries, and loads ours as they are used."""

import os
import sys
import sysconfig
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

_STANDARD = Path(sysconfig.get_path("stdlib")).resolve()
_INSTALLED = {"site-packages", "dist-packages"}
_OURS = "beliefsim"


@lru_cache(maxsize=4096)
def is_library_file(path: str) -> bool:
    file = Path(os.path.realpath(path))
    return file.is_relative_to(_STANDARD) or not _INSTALLED.isdisjoint(file.parts)


def is_library(module: str) -> bool:
    """Whether the module of this name is Python's, beliefsim's or an installed package's."""
    package = module.partition(".")[0]
    if package in (_OURS, "__main__"):
        return package == _OURS
    for name in (module, package):
        if file := getattr(sys.modules.get(name), "__file__", None):
            return is_library_file(file)
    if package in sys.stdlib_module_names:
        return True
    # A namespace package has folders and no file.
    return any(map(is_library_file, getattr(sys.modules.get(package), "__path__", ())))


def users_modules() -> list[ModuleType]:
    """The loaded modules of the user's, apart from any package that holds compiled code."""
    loaded = {name: module for name, module in list(sys.modules.items()) if module is not None}
    packages = {name.partition(".")[0] for name in loaded} - {"__main__"}
    packages = {package for package in packages if not is_library(package)}
    files = {}
    for name, module in loaded.items():
        if name.partition(".")[0] in packages and getattr(module, "__name__", None) == name:
            files[name] = str(getattr(module, "__file__", None) or "")
    compiled = {name.partition(".")[0] for name in files if files[name].endswith((".so", ".pyd"))}
    return [
        loaded[name]
        for name, file in files.items()
        if file and not is_library_file(file) and name.partition(".")[0] not in compiled
    ]


def on_first_use(
    package: str, *modules: str
) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`, for the names in `__all__` that it has not imported.

    Each comes from the first of these modules that has it, so a script loads little that it does
    not use. The modules themselves are attributes too.
    """
    names = vars(sys.modules[package])

    def find(name: str) -> object:
        if f".{name}" in modules:
            return import_module(f".{name}", package)
        for path in modules if name in names["__all__"] else ():
            module = import_module(path, package)
            if hasattr(module, name):
                return names.setdefault(name, getattr(module, name))
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find, lambda: sorted({*names, *names["__all__"]})
