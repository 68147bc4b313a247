"""Runs the Python of mapReduce Jobs and SQL functions for one Dorsal worker.

The supervisor never runs a job's code. For each of a job's threads it forks a process, which talks
to the worker over a connection of its own. Over a second one the worker has the supervisor pause,
resume or kill that process, and hears what it printed and how it ended.
"""
