import pytest
from hypothesis import given
from hypothesis import strategies as st

from moothall.address import Address
from moothall.errors import Invalid
from moothall.link import Link, relay_url

LINK = Link("https://relay.example.com/under/a/path", "r" * 26, "c" * 26)


@pytest.mark.parametrize(
    "pasted", ["{}", "  {}\r\n", "<{}>", "{}.", "({}),", '"{}"', "`{}`", "\ufeff{}\u00a0"]
)
def test_a_link_works_as_people_paste_it(pasted):
    assert Link.parse(pasted.format(LINK)) == LINK
    assert Link.parse(pasted.format(LINK.for_terminal())) == LINK


@pytest.mark.parametrize(
    ("damaged", "complaint"),
    [
        (str(LINK).partition("#")[0], "lost its invite code"),
        (str(LINK)[:-3], "invite code, the part after #, is cut short"),
        (str(LINK).replace("rrr", "rr", 1), "room id is cut short"),
        (str(LINK).removeprefix("https://"), "not a relay's address"),
        (str(LINK).replace(".com", ".com:port"), "not a relay's address"),
        (LINK.for_terminal().replace("://", "://1"), "start is cut short or altered"),
        ("https://example.com", "not a Moothall link"),
    ],
)
def test_a_damaged_link_says_what_is_missing(damaged, complaint):
    with pytest.raises(Invalid, match=complaint):
        Link.parse(damaged)


@pytest.mark.parametrize(
    "host", ["a[v1.b]", "[::1]a", "relay.example.com@b", "a\\@b", "a:b@c", "a\0", "a%2eb", "a b"]
)
def test_a_host_that_parsers_read_in_different_ways_is_refused(host):
    with pytest.raises(Invalid, match="not a relay's address"):
        Link.parse(str(Link(f"https://{host}:80", LINK.room, LINK.code)))
    with pytest.raises(Invalid, match="HOST:PORT"):
        Address.parse(f"{host}:80", "--http")


@pytest.mark.parametrize("host", ["relay_1", "a-b.example.", "é.fr", "[::1]", "[fe80::1%eth0]"])
def test_each_usual_kind_of_host_is_taken(host):
    assert relay_url(f"http://{host}/a@b/") == f"http://{host}/a@b"
    assert str(Address.parse(f"{host}:80", "--http")) == f"{host}:80"


@given(st.integers(0, len(str(LINK))), st.integers(0, 5), st.text(max_size=5))
def test_any_damage_gives_a_link_or_a_typed_error(at, cut, inserted):
    try:
        link = Link.parse(str(LINK)[:at] + inserted + str(LINK)[at + cut :])
    except Invalid:
        return
    assert Link.parse(str(link)) == link
