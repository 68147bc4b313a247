"""The speed of small writes, of keyed tables and of corrections."""
