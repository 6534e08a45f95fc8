"""Checks `moothall policy check --batch` against a file of cases with an "expect" field."""

import json
import subprocess
import sys
from pathlib import Path

lines = Path(sys.argv[1]).read_text(encoding="utf-8")
command = [Path(sys.executable).with_name("moothall"), "policy", "check", "--batch"]
answers = subprocess.check_output(command, input=lines, text=True).splitlines()
wrong = 0
for line, answer in zip(lines.splitlines(), answers, strict=True):
    expected = json.loads(line)["expect"]
    if json.loads(answer).get("decision") not in {"not-allow": ("ask", "deny")}.get(
        expected, [expected]
    ):
        print(line, answer, sep="\n  ")
        wrong += 1
print(f"{len(answers) - wrong} of {len(answers)} shell cases give their verdict")
sys.exit(wrong > 0)
