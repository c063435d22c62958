"""Runs stream parts. `plan` and `status` import no stage, so a worker without parts loads none."""
