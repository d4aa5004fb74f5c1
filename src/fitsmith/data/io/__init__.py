"""Tables in files: CSV and its relatives, spreadsheets, Parquet and JSON Lines."""

from fitsmith.data.io.reading import read_parts, read_table
from fitsmith.data.io.writing import check_output, is_delimited, write_csv, write_table

__all__ = ["check_output", "is_delimited", "read_parts", "read_table", "write_csv", "write_table"]
