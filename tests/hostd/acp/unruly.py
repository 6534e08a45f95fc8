"""An ACP agent with the faults that a real one cannot be made to show. A prompt's last word picks.

It notes each message that it gets in the file that UNRULY_NOTES names.
"""

import json
import os
import sys
import urllib.request
from pathlib import Path


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, /, **more):
    params = {"sessionId": "s", "update": {"sessionUpdate": kind, **more}}
    send(method="session/update", params=params)


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})


def use(server, method, **params):
    headers = {each["name"]: each["value"] for each in server["headers"]} | {
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
    }
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    urllib.request.urlopen(urllib.request.Request(server["url"], body.encode(), headers)).read()


def ask(**call):
    options = [{"optionId": kind, "kind": kind} for kind in ("allow_once", "reject_once")]
    send(id="p", method="session/request_permission", params={"toolCall": call, "options": options})
    say(json.loads(sys.stdin.readline())["result"]["outcome"]["optionId"] + " ")


def act(word, servers):
    match word:
        case "die":
            sys.exit("out of luck")
        case "hang":
            say("Let me think. ")
            sys.stdin.read()
        case "ask":
            ask(toolCallId="1", title="webfetch", kind="other")
            ask(toolCallId="2", title="moothall_read", kind="execute")
            ask(toolCallId="3", title="moothall_read", name="webfetch", kind="other")
            ask(toolCallId="4", title="moothall_read", kind="other")
            ask(toolCallId="5", title="The room: read", name="moothall_read", kind="other")
            use(servers[0], "tools/call", name="glob", arguments={"pattern": "*"})
        case "stray":
            update("tool_call", toolCallId="1", title="bash", kind="execute", status="completed")
        case "flounder":
            for number in range(11):
                update("tool_call", toolCallId=str(number), title="bash", status="failed")
        case "ramble":
            say("x" * (600 << 10))
        case "write":
            use(servers[0], "tools/call", name="write", arguments={"path": "a", "content": "a"})
        case "rename":
            ask(toolCallId="1", title="The room: write", kind="other")
        case "chatter":
            send(method="auth/status_update", params={})
            send(method="session/update")
            say("Very well.")
        case "mute":
            pass
        case "refusal" | "max_tokens" | "max_turn_requests" | "cancelled" | "bored":
            say("So far. ")
            return word
        case _:
            say("Very well.")
    return "end_turn"


servers = []
while line := sys.stdin.readline():
    with Path(os.environ["UNRULY_NOTES"]).open("a") as notes:
        notes.write(line)
    request, stop_reason = json.loads(line), None
    if request["method"] == "session/new":
        for server in (servers := request["params"]["mcpServers"]):
            use(server, "tools/list")
    elif request["method"] == "session/prompt":
        stop_reason = act(request["params"]["prompt"][0]["text"].split()[-1], servers)
    send(id=request.get("id"), result={"sessionId": "s", "stopReason": stop_reason})
