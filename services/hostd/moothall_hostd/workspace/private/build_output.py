"""Tells dependencies and build output, which any clone can make again, from other ignored files."""

import fnmatch
import os
import re

_FOLDERS = (
    # Several ecosystems
    *("build", "dist", "out", "target", "vendor", "coverage", ".cache"),
    # JavaScript
    *("node_modules", "bower_components", ".pnpm-store", ".next", ".nuxt", ".output", ".astro"),
    *(".svelte-kit", ".angular", ".turbo", ".parcel-cache", ".vite", ".docusaurus", ".nyc_output"),
    # Python
    *("__pycache__", "site-packages", "__pypackages__", "*.egg-info", ".eggs", ".tox", ".nox"),
    *(".*_cache", ".hypothesis", "htmlcov", ".pixi"),
    # JVM, .NET, Apple, and others
    *(".gradle", ".kotlin", "bin", "obj", "Pods", ".build", "DerivedData", ".dart_tool"),
    *("_build", "deps", "_site", "cmake-build-*", "CMakeFiles", ".deps", ".libs", ".stack-work"),
    *("dist-newstyle", "elm-stuff", ".zig-cache", "zig-out"),
)
# Their last names alone say nothing.
_SUBFOLDERS = ("/vendor/bundle/", "/.yarn/cache/", "/.yarn/unplugged/", "/.husky/_/")
# Virtual environments and caches can have any name, and say what they are by a file inside.
_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "CMakeCache.txt")
# Compilers and test runners leave these among the source.
_FILES = (
    *("*.o", "*.lo", "*.a", "*.la", "*.so", "*.dylib", "*.gcda", "*.gcno", "*.pyc", "*.class"),
    *("*.tsbuildinfo", ".eslintcache", ".coverage", ".DS_Store"),
    *(".pnp.cjs", ".pnp.js", ".pnp.loader.mjs", ".pnp.data.json", "install-state.gz"),
    # Tools keep their folders out of git with one that ignores itself. Git needs to read it.
    ".gitignore",
)
_is_folder_name = re.compile("|".join(map(fnmatch.translate, _FOLDERS))).match
_is_file_name = re.compile("|".join(map(fnmatch.translate, _FILES))).match


def is_build_output(root: str, ignored: str) -> bool:
    """`ignored` is a path under `root` that git ignores. A folder's ends with a slash."""
    name = ignored.rstrip("/").rpartition("/")[2]
    if f"/{ignored}".endswith(_SUBFOLDERS):
        return True
    if not ignored.endswith("/"):
        return bool(_is_file_name(name))
    markers = (f"{root}/{ignored}{marker}" for marker in _MARKERS)
    return bool(_is_folder_name(name)) or any(map(os.path.lexists, markers))
