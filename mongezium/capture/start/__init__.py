"""Where a feed starts."""
