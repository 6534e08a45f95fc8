"""Who is in the room, in which role, and how people get in and are put out."""
