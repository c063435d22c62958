"""The shapes that a change can have on a topic: a file or folder for each `format`."""
