"""ROC metrics, intervals and decision rules: pure functions that know no study."""
