"""Sorts dependency and build folders by what a copy must do with them."""

import fnmatch
import os
import re
from enum import Enum, auto
from pathlib import Path

_INSTALLED = (
    *("node_modules", "bower_components", ".pnpm-store", "site-packages", "__pypackages__"),
    *(".eggs", ".tox", ".nox", ".pixi", "Pods"),
)
# Inside a build folder these are output, as target/debug/deps and dist/vendor are.
_INSTALLED_AT_THE_TOP = ("vendor", "deps")
_INSTALLED_SUBFOLDERS = ("/vendor/bundle", "/.yarn/cache", "/.yarn/unplugged")
_CACHES = (
    *("__pycache__", "*.pyc", ".*_cache", ".hypothesis", ".coverage", "htmlcov", "coverage"),
    *(".cache", ".tmp", ".turbo", ".parcel-cache", ".vite", ".vite-temp", ".nyc_output"),
    *("*.tsbuildinfo", ".eslintcache", "*.gcda", ".DS_Store"),
)
is_cache_name = re.compile("|".join(map(fnmatch.translate, _CACHES))).match


class Kind(Enum):
    """What an ignored folder or file holds."""

    INSTALLED = auto()
    """Other people's packages. They are large, and seldom change."""
    BUILT = auto()
    """What was made from the workspace's sources, which the copy's may differ from."""
    CACHE = auto()
    """What tools make again unasked. A copy is better off without it."""


def kind_of(path: Path, *, in_build: bool = False) -> Kind:
    if is_cache_name(path.name):
        return Kind.CACHE
    is_named = path.name in _INSTALLED or str(path).endswith(_INSTALLED_SUBFOLDERS)
    is_named |= path.name in _INSTALLED_AT_THE_TOP and not in_build
    if is_virtualenv(path) or (is_named and path.is_dir()) or os.path.lexists(path / "conda-meta"):
        return Kind.INSTALLED
    return Kind.BUILT


def is_virtualenv(path: Path) -> bool:
    return os.path.lexists(path / "pyvenv.cfg")
