"""`--json`: envelopes in; replies and events out."""

from moothall.cli.text import write_line
from moothall.client import Room
from moothall.errors import MoothallError
from moothall.transport.envelope import Envelope, error_json, event_json, output_json
from moothall.v1.events_pb2 import Event


class JsonMode:
    """The client for a program: one JSON line for each call, reply and event."""

    async def meet(self, room: Room) -> None:
        """A program asks for what it needs."""

    def show(self, event: Event) -> None:
        write_line(event_json(event))

    async def handle_input(self, room: Room, line: bytes) -> bool:
        if line.strip():
            envelope = Envelope({})
            try:
                envelope = Envelope.parse(line)
                write_line(output_json(envelope.id, await room.call(*envelope.call())))
            except MoothallError as error:
                write_line(error_json(envelope.id, error))
        return True
