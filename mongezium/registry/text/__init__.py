"""Reads the files that people write, and remembers where each value stood."""
