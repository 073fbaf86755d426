"""A signal, a closed pipe or a full disk leaves the old file, and nothing half-written."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from support.harness import BUILD


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture
def slow_write(tmp_path):
    """Starts to deflate 64 MB of noise over an old y.npz, and returns the process once it is writing."""
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random(2**23))
    (tmp_path / "y.npz").write_text("old")

    def start(**options):
        command = [BUILD / "ulpscope", "convert", "x.npy", "y.npz", "--compress"]
        process = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL, **options)
        while len(names_in(tmp_path)) == 2:
            assert process.poll() is None
            time.sleep(0.001)
        return process

    return start


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_the_old_file_and_nothing_else(slow_write, tmp_path, number):
    process = slow_write(preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    process.send_signal(number)
    assert process.wait() == -number
    assert (tmp_path / "y.npz").read_text() == "old"
    assert names_in(tmp_path) == ["x.npy", "y.npz"]


def test_a_signal_that_the_parent_ignores_stays_ignored(slow_write, tmp_path):
    process = slow_write(preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    process.send_signal(signal.SIGHUP)
    assert process.wait() == 0
    assert np.load(tmp_path / "y.npz")["x"].size == 2**23


def test_a_closed_pipe_is_no_pass_and_leaves_whole_reports(tmp_path):
    np.save(tmp_path / "x.npy", np.ones(4))
    reading, writing = os.pipe()
    os.close(reading)
    command = [BUILD / "ulpscope", "diff", "x.npy", "x.npy", "--junit", "report.xml"]
    assert subprocess.run(command, cwd=tmp_path, stdout=writing, check=False).returncode == -signal.SIGPIPE
    os.close(writing)
    assert (tmp_path / "report.xml").read_text().rstrip().endswith("</testsuites>")
    assert names_in(tmp_path) == ["report.xml", "x.npy"]


def test_a_full_standard_output_is_an_error(tmp_path):
    np.save(tmp_path / "x.npy", np.ones(4))
    with Path("/dev/full").open("w") as full:
        command = [BUILD / "ulpscope", "diff", "x.npy", "x.npy", "--json"]
        result = subprocess.run(command, cwd=tmp_path, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (result.returncode, "disk full" in result.stderr) == (2, True)


@pytest.mark.parametrize("option", ["--html", "--junit", "--save-map", "--save-limits"])
def test_a_report_that_does_not_fit_leaves_the_old_one(ulpscope, tmp_path, option):
    np.savez(tmp_path / "x.npz", **{f"layer_{index}": np.arange(4.0) + index for index in range(20)})
    (tmp_path / "old").write_text("old")
    limited = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))}
    assert "cannot write old" in ulpscope("diff", "x.npz", "x.npz", option, "old", status=2, **limited).stderr
    assert (tmp_path / "old").read_text() == "old"
    assert names_in(tmp_path) == ["old", "x.npz"]
