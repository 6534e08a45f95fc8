"""The running room: commits events to the log, and sends them to those who listen."""
