"""Runs the built command, and finds what tests need."""

import contextlib
import importlib
import json
import os
import pty
import re
import subprocess
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ULPSCOPE_BUILD", REPOSITORY / "build"))


def unavailable(reason):
    """Skips for a user. CI must have everything, so there it fails."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def optional_module(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        return unavailable(f"the Python package {name} is not installed")


def hub_model(name, *files):
    """The folder that holds these files of a trained model from Hugging Face."""
    hub = optional_module("huggingface_hub")
    try:
        return Path(hub.snapshot_download(name, allow_patterns=files))
    except OSError as error:
        return unavailable(f"{name} cannot be downloaded: {error}")


class Ulpscope:
    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, status=0, **options):
        """Runs the command and checks its exit status, unless that is None."""
        command = [BUILD / "ulpscope", *map(str, arguments)]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False, **options)
        assert status in (None, result.returncode), f"exit {result.returncode}\n{result.stdout}\n{result.stderr}"
        return result

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status).stdout)

    def progress(self, *arguments):
        """The percentages that a terminal is shown for each task, in the order of the tasks."""
        reader, terminal = pty.openpty()
        command = [BUILD / "ulpscope", *map(str, arguments)]
        drawn = b""
        with subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL, stderr=terminal) as process:
            os.close(terminal)
            # On Linux, a read fails once the other end is closed.
            with contextlib.suppress(OSError):
                while more := os.read(reader, 4096):
                    drawn += more
        os.close(reader)
        assert process.returncode == 0, drawn
        assert drawn.endswith(b"  \r"), "the bar was not wiped"
        tasks = {}
        for percent, task in re.findall(r"(\d+)% ([^\r]*)", drawn.decode()):
            tasks.setdefault(task.strip(), []).append(int(percent))
        return tasks

    def error(self, *arguments):
        """The one-line message of a run that must be refused."""
        result = self(*arguments, status=2)
        assert result.stdout == ""
        assert result.stderr.count("\n") == 1, result.stderr
        return result.stderr


def commands_under(ulpscope, words=()):
    """Each command's words and help."""
    text = ulpscope(*words, "--help").stdout
    yield list(words), text
    listed = re.search(r"^Subcommands:\n((?:  .*\n)+)", text, re.MULTILINE)
    for name in re.findall(r"^  (\w+)", listed[1] if listed else "", re.MULTILINE):
        yield from commands_under(ulpscope, (*words, name))
