"""The cost of making tables, and of having many."""
