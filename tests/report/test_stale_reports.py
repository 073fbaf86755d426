"""A report never outlives its run."""

import os
import resource
import subprocess
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest
from support.harness import BUILD

REPORTS = ("--junit", "report.xml", "--html=report.html")


@pytest.fixture(autouse=True)
def green_reports(ulpscope, tmp_path):
    np.save(tmp_path / "x.npy", np.arange(4.0))
    ulpscope("diff", "x.npy", "x.npy", *REPORTS)


def assert_reports_say(folder, words):
    suites = ET.parse(folder / "report.xml").getroot()
    assert (suites.get("tests"), suites.get("errors")) == ("1", "1")
    assert words in suites.find("testsuite/testcase/error").get("message")
    page = (folder / "report.html").read_text()
    assert "<title>ulpscope: error</title>" in page
    assert words in page


@pytest.mark.parametrize("had_reports", [True, False])
@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("diff x.npy <absent>&.npy", "does not exist"),
        ("diff x.npy x.npy --ulp many", "takes a whole number"),
        ("diff x.npy x.npy --threads 0", "takes a number from"),
        ("diff x.npy x.npy --save-map absent/names.map", "its folder does not exist"),
        ("diff x.npy x.npy --no-such-option", "--no-such-option"),
        ("diff x.npy", "PORT is required"),
        ("check absent.onnx x.npy", "absent.onnx"),
    ],
)
def test_an_error_is_in_the_reports(ulpscope, tmp_path, line, words, had_reports):
    if not had_reports:
        for report in tmp_path.glob("report.*"):
            report.unlink()
    assert words in ulpscope.error(*line.split(), *REPORTS)
    assert_reports_say(tmp_path, words)


def test_a_result_that_cannot_be_printed_is_an_error_in_the_reports_too(tmp_path):
    with Path("/dev/full").open("w") as full:
        command = [BUILD / "ulpscope", "diff", "x.npy", "x.npy", *REPORTS]
        assert subprocess.run(command, cwd=tmp_path, stdout=full, stderr=full, check=False).returncode == 2
    assert_reports_say(tmp_path, "standard output")


def test_a_run_that_is_killed_leaves_no_verdict(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    command = [BUILD / "ulpscope", "diff", "x.npy", "pipe", *REPORTS]
    # Opening the pipe returns once the command is reading it.
    with subprocess.Popen(command, cwd=tmp_path) as process, (tmp_path / "pipe").open("w"):
        process.kill()
    assert_reports_say(tmp_path, "has not finished")


def test_a_full_disk_leaves_no_verdict(ulpscope, tmp_path):
    limited = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))}
    ulpscope("diff", "x.npy", "x.npy", *REPORTS, status=2, **limited)
    assert [path.stat().st_size for path in tmp_path.glob("report.*")] == [0, 0]


def test_junit_names_are_unique(ulpscope, tmp_path):
    labels = ["attn", "attn", "attn#2", "attn", "every tensor has a partner"]
    text = "".join(f"{label}: [{index}.5, 2.25]\n" for index, label in enumerate(labels))
    (tmp_path / "a.txt").write_text(text)
    (tmp_path / "b.txt").write_text(text + "extra: [7.5, 1.5, 3.5]\n")
    ulpscope("diff", "a.txt", "b.txt", *REPORTS, status=3)
    names = [case.get("name") for case in ET.parse(tmp_path / "report.xml").iter("testcase")]
    assert names[:2] == ["attn", "attn#2"]
    assert len(set(names)) == len(names) == len(labels) + 1
