"""Encoders, recurrent cores, action distributions and the fused kernels."""
