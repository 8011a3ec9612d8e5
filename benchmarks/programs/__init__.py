"""The functions that are raced, written as their users would write them: plain NumPy, without annotations."""
