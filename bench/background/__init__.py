"""Streams and mapReduce."""
