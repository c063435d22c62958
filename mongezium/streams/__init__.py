"""The task from topic to topic, which runs the registry's `parts`. Start at `task.py`.

`spec` and `status` import no stage, so a worker without parts loads none.
"""
