"""`format: change_stream`."""
