"""Python's half of the room vectors. clients/web/test/room_vectors.test.ts reads the same file.

A vector is some events, the conversation that they make, and the view that they leave. One marked
`terminal_only` has events that a browser is never sent.
"""

import io
import json
import re

import pytest
from google.protobuf.json_format import ParseDict
from markdown_it import MarkdownIt

from moothall.v1 import events_pb2 as ev
from moothall_terminal.view import entries, markdown
from moothall_terminal.view.cards.kinds import OPENED_BY, card_of
from moothall_terminal.view.conversation import Conversation
from moothall_terminal.view.screen import Screen
from moothall_terminal.view.transcript import Transcript
from support import ROOT

VECTORS = json.loads((ROOT / "tests/web/room_vectors.json").read_text())
each_vector = pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["name"])


def events_of(vector):
    return [ParseDict(each, ev.Event()) for each in vector["events"]]


def with_each_string_after(start, vector):
    """Its events, with `start` before each string value but an enum's."""
    text = re.sub(r'(?<=[:\[] )"(?![A-Z]+_)(?=[^"])', f'"{start}', json.dumps(vector["events"]))
    return events_of({"events": json.loads(text)})


def filled(**fields):
    return {name: value for name, value in fields.items() if value}


def line_of(entry):
    match entry:
        case entries.Notice():
            return f"* {entry.text}"
        case entries.Quotation(heading, text):
            return f"* {heading.text}: {text}"
        case entries.Link(about, link, warnings):
            return " ".join(["link", about, link, *warnings]).rstrip()
        case entries.Chat(author, to, text):
            return f"chat {author}{to and f' to {to}'}: {text}"
        case entries.Prompt(author=author, text=text, origin=origin):
            return f"prompt {author}: {text}{f' ({origin.text})' if origin else ''}"
        case entries.Reply(text=text):
            return text and f"reply {text}"
    outcome = ev.ToolOutcome.Name(entry.outcome).removeprefix("TOOL_OUTCOME_")
    return f"tool {entry.tool} {entry.subject}: {outcome} {entry.output}"


def card_summary(event, view):
    card, kind = card_of(event, view), OPENED_BY[event.WhichOneof("body")]
    yes, no = (
        filled(**kind.requests[x], **{kind.id_field: card.id}) for x in ("/yes ID", "/no ID")
    )
    return filled(
        thread=card.thread_id,
        heading=card.heading,
        text=card.text,
        path=card.path,
        source=card.source.text,
        reason=card.reason,
        size=card.size(),
        facts=list(card.facts),
        warnings=list(card.warnings),
        tainted=card.is_tainted,
        red=card.is_red,
        operation=kind.operation,
        yes=yes,
        no=no,
    )


def lines_of(conversation, thread):
    return list(filter(None, map(line_of, conversation.threads[thread.id])))


def progress_of(thread):
    return filled(
        queue=[prompt.run_id for prompt in thread.waiting()],
        running=thread.running and thread.running.run_id,
        context=thread.context.window and f"{thread.context.tokens}/{thread.context.window}",
    )


def thread_summary(conversation, thread):
    return filled(
        id=thread.id,
        owner=thread.owner,
        title=thread.title,
        state=conversation.view.state_of(thread),
        **progress_of(thread),
        tainted=thread.is_tainted,
        proposal=thread.proposal and thread.proposal.proposal_id,
        comments=len(thread.comments),
        entries=lines_of(conversation, thread),
    )


def folded(vector):
    conversation = Conversation()
    for event in events_of(vector):
        conversation.apply(event)
    view = conversation.view
    return lines_of(conversation, view.main), filled(
        workspace=view.workspace,
        model=view.model,
        mode=view.mode,
        members=[f"{view.who(member)} {role}" for member, role in view.roles.items()],
        **progress_of(view.main),
        tainted=view.status and view.status.tainted,
        cost=view.cost(),
        cards=[card_summary(each, view) for each in view.cards.values()],
        threads=[thread_summary(conversation, each) for each in view.threads.values() if each.id],
    )


@each_vector
def test_the_fold_gives_the_vectors_result(vector):
    assert folded(vector) == (vector["entries"], vector["view"])


def test_every_kind_of_event_and_card_has_a_vector():
    def kinds(vectors):
        return {event.WhichOneof("body") for each in vectors for event in events_of(each)}

    assert kinds(VECTORS) >= {x.name for x in ev.Event.DESCRIPTOR.oneofs_by_name["body"].fields}
    shared = [each for each in VECTORS if not each.get("terminal_only")]
    answered_by = {card["operation"] for each in shared for card in each["view"].get("cards", ())}
    assert answered_by == {kind.operation for kind in OPENED_BY.values()}


@each_vector
def test_line_mode_prints_the_same_sentences(vector):
    transcript = Transcript(Screen(out := io.StringIO()))
    for event in events_of(vector):
        transcript.show(event)
    printed = re.sub(r" /(diff|proposal|undo) .*?\.", "", out.getvalue()).replace("\n  | ", " ")
    for line in vector["entries"]:
        if line.startswith("* "):
            assert line[2:] in printed


@each_vector
def test_no_field_of_any_event_acts_as_markdown_in_the_export(vector):
    events = with_each_string_after("<i>evil", vector)
    blocks = MarkdownIt("commonmark").parse("\n\n".join(markdown.blocks_of(events)))
    tokens = [*blocks, *(child for block in blocks for child in block.children or ())]
    holding = {x.type for x in tokens if "evil" in x.content and x.type != "inline"}
    assert holding <= {"code_block", "code_inline"}


@each_vector
def test_no_field_of_any_event_acts_on_the_terminal_in_line_mode(vector):
    transcript = Transcript(Screen(out := io.StringIO()))
    for event in with_each_string_after(r"\\u001b[2J\\nevil", vector):
        transcript.show(event)
    assert "\x1b" not in out.getvalue()
    assert "\nevil" not in out.getvalue()
