"""The cost of backups, restores and history."""
