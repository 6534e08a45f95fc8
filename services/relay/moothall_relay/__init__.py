"""The relay: carries sealed frames between hosts and guests, and keeps and reads none."""
