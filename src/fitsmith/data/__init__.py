"""Files and frames to typed columns."""

from fitsmith.data.schema import Schema
from fitsmith.data.table import UNSEEN, Table
from fitsmith.data.target import Target, best_guess, check_lengths, infer_task

__all__ = ["UNSEEN", "Schema", "Table", "Target", "best_guess", "check_lengths", "infer_task"]
