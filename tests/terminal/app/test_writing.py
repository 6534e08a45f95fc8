async def test_lines_history_paste_and_files(open_room, host_app, workspace, clock):
    for name in ("bill.py", "test_bill.py"):
        (workspace / name).touch()
    room = await open_room()
    await room.host.run("from last time")
    clock.advance(60)
    host = await host_app()
    await host.sees("from last time")

    await host.press(*"onx", "backspace", "e", "ctrl+j", *"two\\", "enter", *"three", "enter")
    await room.host.next("prompt.queued", text="one\ntwo\nthree")

    await host.paste("first\rsecond\r\n\tthird\r")
    await host.type("see @bil")
    await host.sees("test_bill.py")
    await host.press("down", "enter")
    assert host.draft == "first\nsecond\n\tthird\nsee @test_bill.py "
    await host.press("enter")
    await room.host.next("prompt.queued", text="first\nsecond\n\tthird\nsee @test_bill.py")

    await host.type("unsent")
    await host.press("up", "up")
    assert host.draft == "one\ntwo\nthree"
    await host.press("up", "up")
    assert host.draft == "from last time"
    await host.press("down", "down", "down")
    assert host.draft == "unsent"


async def test_a_prompt_that_is_refused_comes_back(open_room, guest_app):
    room = await open_room()
    viewer = await guest_app(room, role="viewer")
    await viewer.type("a long thought\n")
    await viewer.sees("A viewer may not call thread.start")
    assert viewer.draft == "a long thought"
    await viewer.type("\nanother")
    await viewer.sees("Up brings it back")
    await viewer.press("up")
    assert viewer.draft == "a long thought"


async def test_a_host_cannot_close_the_room_by_habit(open_room, host_app):
    room = await open_room()
    host = await host_app(owns_room=True)
    await host.sees(room.link, "█▀▀▀▀▀█", "works on this machine only")
    await host.press("ctrl+y")
    assert host.app.clipboard == room.link
    await host.type("typed through")
    assert host.draft == "typed through"

    await host.press(*["ctrl+c"] * 5, *["ctrl+d"] * 3, "ctrl+q", "ctrl+q")
    assert host.draft == "/quit"
    await host.leaves_by("enter")
    await (await host_app()).leaves_by("ctrl+c", "ctrl+c")


async def test_each_way_of_being_put_out_gets_a_sentence(open_room, knocking_app, guest_app, clock):
    room = await open_room()
    refused = await knocking_app(room.link, "eve")
    await refused.sees("You have knocked")
    await room.host.call("join.decide", request_id="k1", allow=False)
    await refused.app.left.wait()
    assert "Talk to them before you retry" in refused.app.failure.message

    kicked = await guest_app(room)
    await room.host.call("member.kick", member_id="m1")
    await kicked.sees("The host removed you from the room. Ask them why.", "disconnected")
    await kicked.type("rm -rf is what I was typing\n")
    await kicked.leaves_by("ctrl+c")
    assert kicked.app.failure.reason == "kicked"

    device = await knocking_app((await room.host.call("device.pair", hours=1)).link)
    await device.sees("joined as the host's device")
    clock.advance(3600)
    await device.sees("This device's pairing has ended. Pair it again.")

    stayed = await guest_app(room, "ada")
    await room.host.call("room.close")
    await stayed.sees("If they reopen it, the same link brings you back.")
