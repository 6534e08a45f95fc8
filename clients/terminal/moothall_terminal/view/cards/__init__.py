"""What each kind of card says, and how it is answered."""
