"""Printers of kernel IR, and loading what they print."""
