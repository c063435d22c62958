"""Compares topics with their collections while both are live. It writes to neither."""
