import pkgutil
import re
import subprocess
import sys
from configparser import ConfigParser

import pytest

from moothall.client.room import ROOM
from moothall.transport.operations import RELAY
from moothall.v1.events_pb2 import Event
from support import ROOT
from support.docs_check import Docs


def threat_faults(*paths):
    command = [sys.executable, ROOT / ".ci/threats.py", *paths]
    done = subprocess.run(command, capture_output=True, text=True)
    assert not done.stderr
    return done.stdout.splitlines() if done.returncode else []


def test_each_threat_in_the_security_page_has_a_marked_test_and_the_reverse():
    assert threat_faults(ROOT / "docs/reference/security.md", ROOT / "tests") == []


def test_a_threat_with_no_test_that_runs_or_with_no_row_is_a_fault(tmp_path):
    page, wanted = tmp_path / "page.md", tmp_path / "wanted.md"
    page.write_text("".join(f"| T{number} | A guard |\n" for number in range(1, 6)))
    wanted.write_text("| T1 | Listed |\n| B1 | Left out |\n")
    (tmp_path / "test_it.py").write_text(
        '@pytest.mark.threat("T1")\n@pytest.mark.threat("C1")\nasync def test_a(): ...\n'
        '# @pytest.mark.threat("T2")\ndef test_b(): ...\n'
        '@pytest.mark.threat("T3")\ndef helper(): ...\n'
        '@pytest.mark.skip\n@pytest.mark.threat("T4")\ndef test_c(): ...\n'
    )
    faulted = [line.split()[0] for line in threat_faults(page, tmp_path, wanted)]
    assert faulted == ["T2", "T3", "T4", "T5", "C1", "B1"]


def test_the_protocol_page_names_every_operation_and_event():
    page = (ROOT / "docs/reference/protocol.md").read_text()
    events = [each.name.replace("_", ".", 1) for each in Event.DESCRIPTOR.oneofs[0].fields]
    assert [name for name in [*ROOM, *RELAY, *events] if f"`{name}" not in page] == []


@pytest.fixture(scope="module")
def docs():
    return Docs(ROOT)


@pytest.mark.parametrize("check", Docs.CHECKS)
def test_all_that_the_docs_point_to_exists(docs, check):
    assert list(getattr(docs, check)()) == []


def test_each_check_finds_what_is_wrong_and_passes_what_is_right(tmp_path):
    files = {
        "README.md": '[a](docs/README.md) [b](https://x.example/y) <img src="lost.png">',
        "docs/README.md": "[a](a.md#the-card-2) [b](a.md#gone) [c](b.md) [d](#none) `[e](code)`",
        "docs/a.md": "# The `Card` (2)\n`hostd/card.py` `hostd/old.py` `old.py` `tests/gone/`\n"
        "```sh\npython -m bench.gone services/hostd [e](code)\n```",
        "docs/internals/architecture.md": "| `hostd/` | `services/hostd/` |\n\n"
        "`Card.close()` in `hostd/card.py`, `Run` (`hostd/card.py`), `Card.gone`, `Gone`, `Run`",
        "services/hostd/card.py": "class Card:\n    def close(self): ...  # docs/gone.md",
        "services/hostd/run.py": "class Run: ...  # docs/README.md",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    docs = Docs(tmp_path)
    assert {each: [what for _, what in getattr(docs, each)()] for each in Docs.CHECKS} == {
        "broken_links": ["lost.png", "a.md#gone", "b.md", "#none"],
        "pages_missing_from_the_index": ["docs/internals/architecture.md"],
        "missing_paths": ["hostd/old.py", "old.py", "tests/gone/", "bench.gone"],
        "missing_names": ["Run", "Card.gone", "Gone"],
        "missing_pages_named_in_code": ["docs/gone.md"],
    }


def test_the_public_python_names_can_be_imported():
    section = (ROOT / "CONTRIBUTING.md").read_text().split("### Public Python names")[1]
    names = re.findall(r"`(moothall\.[\w.]+)`", section.split("\n#")[0])
    assert "moothall.client.join" in names
    for name in names:
        pkgutil.resolve_name(name)


@pytest.mark.parametrize(("contract", "heading"), [("hostd", "Part"), ("room", "Part of the room")])
def test_the_map_of_hostd_has_the_layers_that_are_enforced(contract, heading):
    config = ConfigParser()
    config.read(ROOT / ".importlinter")
    layers = config[f"importlinter:contract:{contract}"]["layers"].strip().splitlines()
    page = (ROOT / "docs/internals/hostd.md").read_text()
    rows = re.findall(r"(?m)^\| (`.*?) \|", page.split(f"| {heading} |")[1].split("\n\n")[0])
    described = [set(re.findall(r"(\w+)(?:/|\.py)`", each)) for each in rows]
    assert described == [set(each.split(" | ")) for each in layers]
