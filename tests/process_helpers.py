"""For tests of what belongs to a whole process: its imports, its heap and its threads."""

import inspect
import subprocess
import sys
import textwrap


def in_fresh_process(test):
    """Runs the body of a test in a new interpreter. The body imports what it needs."""
    source = textwrap.dedent(inspect.getsource(test)).removeprefix("@in_fresh_process\n")

    def run():
        command = [sys.executable, "-c", f"{source}\n{test.__name__}()"]
        finished = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert finished.returncode == 0, finished.stderr

    return run
