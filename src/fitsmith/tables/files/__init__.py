"""Tables in files: CSV and its relatives, spreadsheets, Parquet and JSON Lines."""

from fitsmith.tables.files.reading import read_parts, read_table
from fitsmith.tables.files.writing import check_output, is_delimited, write_csv, write_table

__all__ = ["check_output", "is_delimited", "read_parts", "read_table", "write_csv", "write_table"]
