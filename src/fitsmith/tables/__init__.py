"""Files and frames to typed columns."""

from fitsmith.tables.schema import Schema
from fitsmith.tables.table import UNSEEN, Table
from fitsmith.tables.target import Target, best_guess, check_lengths, infer_task

__all__ = ["UNSEEN", "Schema", "Table", "Target", "best_guess", "check_lengths", "infer_task"]
