"""The full-screen app. `launch.py` runs it on a terminal, and `room_app.py` is its root."""
