"""The named data sets (`registry.DATASETS`) and the readers of custom data sets."""
