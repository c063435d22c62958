"""Writes the registry that equals some connectors."""
