"""A host's own commands, each run as the real program."""

import json


async def finished(moothall, *arguments, status=0, **options):
    program = await moothall(*arguments, **options)
    assert await program.exit_status() == status, program.out + program.err
    return program


async def json_lines(moothall, *arguments, **options):
    program = await finished(moothall, *arguments, **options)
    return [json.loads(line) for line in program.out.splitlines()]


async def hosting(moothall, *flags, command="host"):
    """The program, with its `room` and `link`."""
    host = await moothall(command, "--json", *flags)
    ready = await host.event("room.ready")
    host.room, host.link = ready["room"], ready["link"]
    return host


def using(model):
    return "--model", "openai:m", "--base-url", model.base_url("openai")


async def about(program, name, **fields):
    """The first such event that has not been claimed."""

    def wanted(line):
        return line.get("event") == name and fields.items() <= line["data"].items()

    return (await program.json_line(wanted))["data"]


async def prompt(program, text):
    return (await program.call("prompt.submit", text=text))["output"]["run_id"]
