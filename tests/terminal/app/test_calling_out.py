"""/agent, and the card of a message."""

from support.remote_agents import TOKEN, ask


async def test_a_token_is_not_kept_and_a_card_shows_the_message(open_room, host_app, dead_port):
    room = await open_room(model=[ask("Which port\x1b[2J\ndo you use?")])
    host, url = await host_app(size=(100, 40)), f"http://127.0.0.1:{dead_port}/helper"
    for typed, shown, recalled in [
        (f"helper {TOKEN} {url}", "http or https", "/agent add "),
        (f"helper {url} {TOKEN}", "can ask helper", f"/agent add helper {url} "),
    ]:
        await host.type("/agent add ")
        await host.paste(typed)
        await host.press("enter")
        await host.sees(shown)
        await host.press("up")
        assert (host.draft, TOKEN in host.screen) == (recalled, False)
        await host.press("ctrl+c")

    await host.type("/agent\ngo\n")
    await host.sees(f"helper: {url}, with a token", (await room.host.call("agent.list")).signer)
    await host.sees("asks to send this to helper", "do you use?", f"goes to helper, at {url}")
    assert "\x1b" not in host.screen
    await host.answer("a1", "y")
    await host.sees("helper cannot be reached")
    await host.type("/agent remove helper\n")
    await host.sees("can no longer ask helper")
