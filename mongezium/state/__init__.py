"""What the worker stores in Kafka. `kinds.py` lists every kind of record."""
