"""A seeded run of mixed faults against real workers, judged by an oracle that shares no code with them."""
