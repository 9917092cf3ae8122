"""File formats: NumPy arrays (`npy`), and tables (`table`, with one reader per format)."""
