"""The room's rules, with no I/O, clock or randomness.

A rule takes the state and a command, and returns events or raises. It changes nothing: the state
moves only by `RoomState.apply`, once the events are in the log.
"""
