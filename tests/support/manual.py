"""The shell commands of a docs page, run as they are written."""

import re
import subprocess

from support import ROOT

DOCS = ROOT / "docs"


def steps(page, heading):
    """Each block of commands in that section."""
    section = (DOCS / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```sh\n(.*?)```", section, re.DOTALL)


def follow(commands, folder, environment):
    options = {"cwd": folder, "env": environment, "capture_output": True, "text": True}
    done = subprocess.run(["bash", "-ec", commands], input="", **options)
    assert done.returncode == 0, f"{commands}\n{done.stdout}{done.stderr}"
