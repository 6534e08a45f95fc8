"""Moothall's speed, beside the peer's. `docs/performance.md` has the method."""
