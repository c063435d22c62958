"""All that speaks to MongoDB."""
