"""What CPUs and GPUs share: fused expressions, and the kernel IR that schedules turn them into."""
