import os
import subprocess
import sys
import textwrap


def start(code, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def finish(process):
    """What the process printed. It must succeed."""
    try:
        out, err = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == 0, err
    return out.strip()


def python(code, **environment):
    return finish(start(code, **environment))
