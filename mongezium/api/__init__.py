"""The HTTP face of a worker: routes read its state and send it commands."""
