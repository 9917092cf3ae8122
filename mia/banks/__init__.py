"""Stored banks of models and what determines them. Nothing here imports torch."""
