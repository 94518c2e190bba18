"""The default policy without autograd: compiled forward and backward passes over the same weights."""
