"""Rules for what reaches the room from outside: tasks, imports and briefings."""
