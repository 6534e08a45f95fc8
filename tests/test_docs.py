import re
from pathlib import Path

from moothall.client.room import ROOM
from moothall.dial import RELAY
from moothall.v1.events_pb2 import Event

ROOT = Path(__file__).parents[1]


def test_each_threat_in_the_security_page_has_a_marked_test_and_the_reverse():
    listed = re.findall(r"(?m)^\| ([CTB]\d+) \|", (ROOT / "docs/security.md").read_text())
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    assert set(listed) == set(re.findall(r'mark\.threat\("(\w+)"\)', tests))


def test_the_protocol_page_names_every_operation_and_event():
    page = (ROOT / "docs/protocol.md").read_text()
    events = [each.name.replace("_", ".", 1) for each in Event.DESCRIPTOR.oneofs[0].fields]
    assert [name for name in [*ROOM, *RELAY, *events] if f"`{name}" not in page] == []
