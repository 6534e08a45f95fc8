import pytest
from hypothesis import given
from hypothesis import strategies as st

from moothall.errors import Invalid
from moothall.link import Link

LINK = Link("https://relay.example.com/under/a/path", "r" * 26, "c" * 26)


@pytest.mark.parametrize(
    "pasted", ["{}", "  {}\r\n", "<{}>", "{}.", "({}),", '"{}"', "`{}`", "\ufeff{}\u00a0"]
)
def test_a_link_works_as_people_paste_it(pasted):
    assert Link.parse(pasted.format(LINK)) == LINK


@pytest.mark.parametrize(
    ("damaged", "complaint"),
    [
        (str(LINK).partition("#")[0], "lost its invite code"),
        (str(LINK)[:-3], "invite code, the part after #, is cut short"),
        (str(LINK).replace("rrr", "rr", 1), "room id is cut short"),
        (str(LINK).removeprefix("https://"), "not a relay's address"),
        (str(LINK).replace(".com", ".com:port"), "not a relay's address"),
        ("https://example.com", "not a Moothall link"),
    ],
)
def test_a_damaged_link_says_what_is_missing(damaged, complaint):
    with pytest.raises(Invalid, match=complaint):
        Link.parse(damaged)


@given(st.integers(0, len(str(LINK))), st.integers(0, 5), st.text(max_size=5))
def test_any_damage_gives_a_link_or_a_typed_error(at, cut, inserted):
    try:
        link = Link.parse(str(LINK)[:at] + inserted + str(LINK)[at + cut :])
    except Invalid:
        return
    assert Link.parse(str(link)) == link
