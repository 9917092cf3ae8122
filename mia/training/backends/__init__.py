"""Implementations of a model's gradients and logits. `autograd` is the reference for the others."""
