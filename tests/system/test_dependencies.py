"""pyproject.toml declares what the source imports, and nothing else without a reason."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
# `google` is a namespace that several distributions share.
GOOGLE = {"protobuf": "protobuf", "rpc": "googleapis-common-protos", "genai": "google-genai"}
LOADED_BY_A_LIBRARY = {"psycopg", "python-socks"}


def name_of(requirement):
    return re.sub(r"[_.]", "-", re.match(r"[\w.-]+", requirement)[0].lower())


def imported_modules():
    for package in PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]:
        for path in (ROOT / package).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import):
                    yield from (alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_declared_dependencies_are_those_that_are_imported():
    providers, imported = packages_distributions(), set()
    for top, *rest in (module.split(".") for module in imported_modules()):
        if top == "google":
            imported.add(GOOGLE[rest[0]])
        elif top not in sys.stdlib_module_names and not top.startswith("moothall"):
            imported.add(name_of(providers[top][0]))
    project = PROJECT["project"]
    groups = (project["dependencies"], *project["optional-dependencies"].values())
    declared = {name_of(requirement) for group in groups for requirement in group}
    assert declared == imported | LOADED_BY_A_LIBRARY
