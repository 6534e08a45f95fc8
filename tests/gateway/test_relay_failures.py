"""What the alert MoothallGatewayCutOff goes by."""

from support.rooms import refusal

FAILURES = "moothall_gateway_relay_failures_total"


async def test_a_lost_relay_is_counted_and_an_absent_host_is_not(
    open_room, start_relay, start_gateway, dead_port
):
    room = await open_room()
    made = await room.host.call("pass.create", name="bot", kind="KIND_AGENT")
    for relay, reason, count in (
        (await start_relay(), "offline", 0),
        (f"http://127.0.0.1:{dead_port}", "no_relay", 1),
    ):
        gateway = await start_gateway(relay)
        assert (await refusal(gateway.call("task.list", made.token))).reason == reason
        assert gateway.metric(FAILURES) == count
