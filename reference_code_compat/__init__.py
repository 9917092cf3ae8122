"""The steps in which the authors' released scoring differs, reimplemented as pure functions.

Each docstring starts with the id of its discrepancy. `discrepancies.yaml` links to the lines.
"""
