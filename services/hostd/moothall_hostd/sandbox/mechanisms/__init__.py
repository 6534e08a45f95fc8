"""The ways to confine a command: bubblewrap, Landlock and Seatbelt."""
