"""One file per architecture, each with `build_model(input_shape, class_count)`.

Stored models are keyed by the code of the one file that they use, so these files share nothing.
"""
