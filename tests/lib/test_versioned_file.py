import pytest

from moothall.errors import Conflict, Malformed
from moothall.state.versioned_file import VersionedFile


def name_in(saved):
    return saved["name"].strip() or None


@pytest.fixture
def file(tmp_path):
    return VersionedFile(tmp_path / "file.json", 2, "is damaged. Delete it.")


def test_what_is_written_is_private_and_states_its_version_first(file):
    assert file.read(name_in) is None
    file.write({"name": "ada"})
    assert file.path.read_text() == '{\n  "format": 2,\n  "name": "ada"\n}\n'
    assert file.path.stat().st_mode & 0o777 == 0o600
    assert file.read(name_in) == "ada"


def test_an_earlier_version_opens_and_a_later_one_asks_for_an_upgrade(file):
    file.path.write_text('{"format": 1, "name": "ada"}', encoding="utf-8-sig")
    assert file.read(name_in) == "ada"
    file.path.write_text('{"format": 3, "name": "ada"}')
    with pytest.raises(Conflict, match="later Moothall"):
        file.read(name_in)


@pytest.mark.parametrize(
    "content",
    [
        *(b"", b"\xff", b"[]", b'{"name": "ada"}', b'{"format": "2", "name": "ada"}'),
        *(b'{"format": 2}', b'{"format": 2, "name": 7}', b'{"format": 2, "name": " "}'),
        pytest.param(b"[" * 100_000, id="deep"),
    ],
)
def test_a_damaged_file_is_named_with_the_advice_and_left_as_it_is(file, content):
    file.path.write_bytes(content)
    with pytest.raises(Malformed, match=r"file\.json is damaged\. Delete it\."):
        file.read(name_in)
    assert file.path.read_bytes() == content
