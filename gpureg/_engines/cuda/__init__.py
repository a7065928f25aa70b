"""The fused engine for NVIDIA GPUs: cupyx.jit kernels."""
