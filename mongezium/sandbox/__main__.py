"""Fills the cache with the default MongoDB and Kafka, and starts nothing."""

import logging
import sys

from mongezium.errors import Fault
from mongezium.sandbox.kafka import kafka_jars
from mongezium.sandbox.mongodb import mongodb_prefix

if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        mongodb_prefix()
        kafka_jars()
    except Fault as fault:
        sys.exit(str(fault))
