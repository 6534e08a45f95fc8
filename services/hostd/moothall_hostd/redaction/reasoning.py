"""A model's reasoning is signed, so it goes back to the provider whole or not at all."""

from collections.abc import Callable

from moothall.v1 import events_pb2 as ev


def drop_secret_reasoning(message: ev.MessageFinished, redact: Callable[[str], str]) -> None:
    thoughts = message.thoughts
    for place in reversed(range(len(thoughts))):
        said = f"{thoughts[place].text}\n{thoughts[place].provider_details}"
        if redact(said) != said:
            del thoughts[place]
            message.ClearField("parts")
