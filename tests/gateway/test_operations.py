from harness.rooms import refusal


async def test_a_task_goes_by_io(open_room, start_gateway):
    room = await open_room(model=["hello"])
    gateway = await start_gateway(room.relay)
    made = await room.host.call("pass.create", name="bot", kind="KIND_AGENT")
    sent = await gateway.call("task.send", made.token, message_id="1", text="hi")
    await room.host.next("run.finished")
    got = await gateway.call("task.get", made.token, task_id=sent.task.task_id)
    assert got.task.reply == "hello"
    await room.host.call("pass.revoke", pass_id=made.created.pass_id)
    assert (await refusal(gateway.call("task.list", made.token))).reason == "bad_pass"
