"""Moothall's speed, beside the peer's. `docs/internals/performance.md` has the method."""
