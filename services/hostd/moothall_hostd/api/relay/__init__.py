"""hostd's connection to the relay, and the guests who come through it."""
