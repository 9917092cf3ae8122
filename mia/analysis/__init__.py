"""The rows of the result tables, with one module per family of tables."""
