"""The speed of bulk loads, and what compaction makes of many small appends."""
