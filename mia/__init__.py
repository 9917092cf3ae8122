"""Check "Enhanced Membership Inference Attacks" (Ye et al., CCS 2022) against its released code."""

from mia.errors import InputError, ResultWarning
lazy from mia.api import InvalidResultsError, audit_arrays, audit_files, open_results

__all__ = [
    "InputError",
    "InvalidResultsError",
    "ResultWarning",
    "audit_arrays",
    "audit_files",
    "open_results",
]
