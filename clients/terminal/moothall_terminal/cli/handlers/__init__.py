"""What each command does. These load only when the command runs, so `--help` is quick."""
