"""The table estimators: what to try next within the budget, and the final model."""
