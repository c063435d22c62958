"""The task from MongoDB to Kafka. Start at `task.py`."""
