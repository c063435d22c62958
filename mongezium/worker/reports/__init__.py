"""How workers tell each other their feeds' status: all of it once, and from then on what has changed.

The reports of one run of a worker are numbered. Whoever has missed one says so, and is sent everything again.
"""
