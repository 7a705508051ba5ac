"""Print each dependency pinned to the lowest version that `pyproject.toml` allows."""

import tomllib
from pathlib import Path

if __name__ == "__main__":
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    for requirement in (*project["dependencies"], *project["optional-dependencies"]["dask"]):
        print(requirement.replace(">=", "=="))
