"""Running Python code in a process of its own."""

import os
import subprocess
import sys
import textwrap

_MOST_SECONDS = 600  # enough to compile kernels on a busy machine


def start(code, **environment):
    """Start a process that runs `code`, with these additions to its environment."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def finish(process):
    """Wait for a process, which must succeed, and return what it printed."""
    try:
        out, err = process.communicate(timeout=_MOST_SECONDS)
    finally:
        process.kill()
    assert process.returncode == 0, err
    return out.strip()


def python(code, **environment):
    """Run `code` in a new process, which must succeed, and return what it printed."""
    return finish(start(code, **environment))
