"""The room's rules, with no I/O, clock or randomness.

A rule takes the state and a command, and returns events or raises. It changes nothing: the state
moves only by `fold.apply`, once the events are in the log.
"""
