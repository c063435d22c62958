"""Reads change streams into batches."""
