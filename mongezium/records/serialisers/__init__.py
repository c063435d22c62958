"""Encodings other than JSON: a folder for each `encoding`."""
