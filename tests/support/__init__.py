"""The test harness. It judges the worker from outside, and takes only the sandbox from the package."""

from tests.support.oplog import TinyOplog, roll_oplog
from tests.support.rig import Rig
from tests.support.topics import Record
from tests.support.waiting import wait_until
from tests.support.worker import WorkerProcess

__all__ = ["Record", "Rig", "TinyOplog", "WorkerProcess", "roll_oplog", "wait_until"]
