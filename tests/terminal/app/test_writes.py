from support.models.scripted import call


async def test_a_write_that_needed_no_card_is_drawn_as_a_diff(open_room, host_app, workspace):
    (workspace / "f").write_text("kept\ndropped\n")
    model = [call("read", path="f"), call("write", path="f", content="kept\nadded\n")]
    room = await open_room(mode="auto", model=model)
    host = await host_app()
    await room.host.run()
    await host.sees("│  kept", "│ -dropped", "│ +added")
