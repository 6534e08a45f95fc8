"""A time that another machine sent. protobuf takes any two numbers for one, and fails later."""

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
