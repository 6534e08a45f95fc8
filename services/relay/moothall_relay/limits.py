"""What one connection may cost the relay."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    """The relay's limits on connections, frames, queues and rates."""

    guests_per_room: int = 1000
    connections_per_address: int = 1000
    guest_frame_bytes: int = 65535
    """Noise's own limit."""
    host_frame_bytes: int = 2 << 20
    guest_queue_bytes: int = 8 << 20
    host_queue_bytes: int = 8 << 20
    node_queue_bytes: int = 32 << 20
    # A frame costs one unit, and another for each KiB. A batch costs more with more guests.
    deliveries_per_unit: int = 10
    guest_burst: int = 2000
    guest_per_second: int = 200
    host_burst: int = 64_000
    host_per_second: int = 32_000


def cost(frames: int, size: int) -> float:
    return max(frames, 1) + size / 1024
