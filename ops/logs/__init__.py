"""What `trimtab logs` shows: the output of all of a job's pods, as one stream of lines."""

from trimtab.ops.logs.job import job_logs
from trimtab.ops.logs.lines import INCOMPLETE, Line

__all__ = ["INCOMPLETE", "Line", "job_logs"]
