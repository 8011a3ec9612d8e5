"""The fixed C source: the ABI, the thread pool and the allocator."""
