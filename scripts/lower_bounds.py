"""Prints the oldest release of Python, CMake and each package that pyproject.toml allows, as NAME==VERSION."""

import tomllib
from pathlib import Path


def lower_bounds() -> dict[str, str]:
    """Raises ValueError for a requirement that has neither a lower bound nor a pin, since nothing could test it."""
    settings = tomllib.loads((Path(__file__).resolve().parents[1] / "pyproject.toml").read_text())
    project = settings["project"]
    requirements = [
        "python" + project["requires-python"],
        "cmake" + settings["tool"]["scikit-build"]["cmake"]["version"],
        *project["dependencies"],
        *(requirement for extra in project["optional-dependencies"].values() for requirement in extra),
        *settings["build-system"]["requires"],
    ]
    if unbounded := [text for text in requirements if ">=" not in text and "==" not in text]:
        raise ValueError(f"pyproject.toml gives no lower bound for {', '.join(unbounded)}.")
    return dict(text.split(">=") for text in requirements if ">=" in text)


if __name__ == "__main__":
    print("\n".join(f"{name}=={version}" for name, version in lower_bounds().items()))
