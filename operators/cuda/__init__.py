"""Compiling and launching kernels on a GPU, and the copies to and from it."""
