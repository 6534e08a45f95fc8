"""The source stays easy to find one's way in. `.importlinter` holds the layers."""

import ast
import subprocess
from collections import Counter
from pathlib import Path

from support import ROOT

MAX_MODULES = 16


def tracked(*suffixes):
    command = ["git", "ls-files", "-z", "lib", "services", "clients/terminal", "clients/web/src"]
    listed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    files = [path for path in map(Path, listed.split("\0")) if path.suffix in suffixes]
    assert len(files) > 100
    return files


def test_no_folder_has_too_many_modules():
    modules = [path for path in tracked(".py", ".ts", ".tsx") if path.name != "__init__.py"]
    counts = Counter(str(path.parent) for path in modules)
    assert {folder: count for folder, count in counts.items() if count > MAX_MODULES} == {}


def test_each_package_module_and_public_class_says_what_it_is():
    silent = []
    for path in tracked(".py"):
        module = ast.parse((ROOT / path).read_bytes())
        if not ast.get_docstring(module) and path.name != "__main__.py":
            silent.append(str(path))
        silent += [
            f"{path}: {each.name}"
            for each in module.body
            if isinstance(each, ast.ClassDef)
            and not each.name.startswith("_")
            and not ast.get_docstring(each)
        ]
    assert not silent, "\n".join(silent)
