"""Fuzzers for the code that reads bytes it cannot trust."""
