"""Copies the documents that a collection already has, and deletes the keys that it no longer has."""
