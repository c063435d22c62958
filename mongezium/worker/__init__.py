"""The process: it works out what should run, and starts and stops tasks to match. Start at `worker.py`."""
