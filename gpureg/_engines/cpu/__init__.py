"""The fused engine for NumPy arrays: Numba kernels, with one series per SIMD lane, on threads."""
