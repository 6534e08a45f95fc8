"""A time that another machine sent. protobuf takes any two numbers for one, and fails later."""

from datetime import datetime

from google.protobuf.timestamp_pb2 import Timestamp

from moothall.errors import Malformed


def no_time() -> Malformed:
    return Malformed("The other end sent a time that no calendar has.", reason="malformed_frame")


def checked(sent: Timestamp) -> Timestamp:
    try:
        sent.ToDatetime()
    except ValueError:
        raise no_time() from None
    return sent


def local_time(seconds: float) -> str:
    try:
        return f"{datetime.fromtimestamp(seconds).astimezone():%Y-%m-%d %H:%M}"
    except (ValueError, OverflowError):
        return "a time out of range"
