"""Speed and memory on real servers. Run `make bench`, or `python -m benchmarks --help`."""
