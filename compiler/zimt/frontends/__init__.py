"""Front ends: the only code that knows a foreign format."""
