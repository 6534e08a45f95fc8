"""The room's operations. The checkpoint has already settled who is calling and that they may."""
