"""Benchmarks of research SQL and of mapReduce in rounds."""
