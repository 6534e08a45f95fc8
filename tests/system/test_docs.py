import subprocess
import sys

from moothall.client.room import ROOM
from moothall.transport.dial import RELAY
from moothall.v1.events_pb2 import Event
from support import ROOT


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
