"""/agent and a message's card in line mode, on a real terminal."""

from support.remote_agents import TOKEN, ask


async def test_a_typed_token_is_wiped_and_a_card_shows_the_message(
    open_room, on_terminal, tmp_path
):
    room = await open_room(model=[ask("Which port\ndo you use?")])
    host = await on_terminal("attach", "--plain", NO_COLOR="1")
    await host.expect("opened app.*\n")
    host.type(f"/agent add helper http://agent.invalid/{'x' * 30} {TOKEN}\n")
    await host.expect(r"\x1b\[2F\x1b\[J/agent add helper \S+ \[hidden\]")
    await host.expect("plain HTTP")
    await room.host.prompt()
    await host.expect(r"(?s)send this to helper.*Which port.*do you use\?.*plain HTTP.*/yes a1")
    host.type(f"/agent add filed https://agent.invalid @{tmp_path}/token\n")
    await host.expect("name a readable file")
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    host.type(f"/agent add filed https://agent.invalid @{tmp_path}/token\n/agent\n")
    await host.expect("filed: https://agent.invalid, with a token")
    assert host.text.count(TOKEN) == 1
