"""What the table, pipeline and image estimators share."""
