"""The speed of bulk loads and of small appends, and what compaction makes of those."""
