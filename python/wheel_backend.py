"""Builds with scikit-build-core, and then runs auditwheel, so that every wheel carries the libraries it links."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from scikit_build_core import build

build_sdist = build.build_sdist
build_editable = build.build_editable
get_requires_for_build_sdist = build.get_requires_for_build_sdist
get_requires_for_build_wheel = build.get_requires_for_build_wheel
get_requires_for_build_editable = build.get_requires_for_build_editable
prepare_metadata_for_build_wheel = build.prepare_metadata_for_build_wheel


def build_wheel(
    wheel_directory: str, config_settings: dict[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    with tempfile.TemporaryDirectory() as linked, tempfile.TemporaryDirectory(dir=wheel_directory) as repaired:
        wheel = Path(linked, build.build_wheel(linked, config_settings, metadata_directory))
        subprocess.run([sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", repaired, wheel], check=True)
        (result,) = Path(repaired).glob("*.whl")
        return result.replace(Path(wheel_directory, result.name)).name
