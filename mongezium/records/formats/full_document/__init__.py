"""`format: full_document`."""
