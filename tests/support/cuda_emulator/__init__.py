"""A CUDA emulator, which runs the C++ that cupyx.jit generates, on the host."""
