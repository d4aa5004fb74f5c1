"""Files and frames to typed columns."""

from fitsmith.data.schema import Schema
from fitsmith.data.table import UNSEEN, Table
from fitsmith.data.target import Target, check_lengths, class_priors, infer_task

__all__ = ["UNSEEN", "Schema", "Table", "Target", "check_lengths", "class_priors", "infer_task"]
