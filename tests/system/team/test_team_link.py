import pytest
from hypothesis import given
from hypothesis import strategies as st

from moothall.errors import Invalid
from moothall.link import Link
from moothall.team.link import TeamLink

LINK = TeamLink("https://directory.example.com/r/under/t/path", "t" * 26, "c" * 26)


@pytest.mark.parametrize("link", [LINK, TeamLink(LINK.directory, LINK.team)])
@pytest.mark.parametrize("pasted", ["{}", "  {}\r\n", "<{}>", "({}).", "`{}`", "\ufeff{}\u00a0"])
def test_a_link_works_as_people_paste_it(link, pasted):
    assert TeamLink.parse(pasted.format(link)) == link


@pytest.mark.parametrize(
    ("damaged", "complaint"),
    [
        (str(LINK)[:-3], "invite, the part after #, is cut short"),
        (str(LINK).replace("tttt", "t", 1), "team id is cut short"),
        (str(LINK).removeprefix("https://"), "not a directory's address"),
        ("https://example.com", "not a team's link"),
        (str(Link("https://example.com/t/x", "r" * 26, "c" * 26)), "`moothall join LINK`"),
    ],
)
def test_a_damaged_link_says_what_is_missing(damaged, complaint):
    with pytest.raises(Invalid, match=complaint):
        TeamLink.parse(damaged)


def test_join_points_to_team_join():
    with pytest.raises(Invalid, match="`moothall team join LINK`"):
        Link.parse(str(LINK))


@given(st.integers(0, len(str(LINK))), st.integers(0, 5), st.text(max_size=5))
def test_any_damage_gives_a_link_or_a_typed_error(at, cut, inserted):
    try:
        link = TeamLink.parse(str(LINK)[:at] + inserted + str(LINK)[at + cut :])
    except Invalid:
        return
    assert TeamLink.parse(str(link)) == link
