import hashlib
import os
import pty
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from support.diffing import diff, gaussian, rounded, save
from support.harness import BUILD, optional_module, unavailable

HOSTILE = "</title><script>document.title='ran'</script>\"&]]>\x1b[2J\x07\n\u202e"
SHOWN = "</title><script>document.title='ran'</script>\"&]]>\\x1b[2J\\x07\\x0a\\xe2\\x80\\xae"


@pytest.fixture
def files(ulpscope):
    """Sixty stages. The 21st has wrong rows and a hostile name, the 31st is undecided, and the port lacks the last."""
    reference = {HOSTILE if i == 20 else f"layers.{i}": gaussian(64, 96, seed=i) for i in range(60)}
    port = {name: rounded(values, "f16") for name, values in reference.items()}
    port[HOSTILE][32:] = port["layers.0"][32:]
    port["layers.30"] = rounded(port["layers.30"] + port["layers.0"] / 50, "f16")
    del port["layers.59"]
    return save(ulpscope, "reference", reference), save(ulpscope, "port", port)


def test_json_keeps_its_contract(ulpscope, files):
    report = diff(ulpscope, *files)
    assert (report["schema"], report["verdict"], report["first_difference"]) == (1, "differs", HOSTILE)
    assert report["version"] in ulpscope("--version").stdout
    assert report["unpaired"] == {"reference": ["layers.59"], "port": []}
    for stage in report["stages"]:
        assert stage.keys() >= {"name", "port_name", "verdict", "max_error", "mean_error", "causes"}
    assert report["stages"][20]["causes"][0].keys() >= {"kind", "detail"}


def test_hashes_cover_every_file_that_was_read(ulpscope, files):
    (ulpscope.folder / "names.map").write_text("layers.1 -> layers.1")
    hashes = diff(ulpscope, *files, "--map", "names.map", "--hashes")["hashes"]
    expected = {
        name: hashlib.sha256((ulpscope.folder / name).read_bytes()).hexdigest() for name in (*files, "names.map")
    }
    assert {entry["path"]: entry["sha256"] for entry in hashes} == expected


def test_the_terminal_report_is_one_screen_of_plain_text(ulpscope, files):
    text = ulpscope("diff", *files, status=1).stdout
    assert len(text.splitlines()) <= 24
    assert text.replace("\n", "").isprintable()
    for words in (SHOWN, "indices 32-63 of axis 0", "only in the reference: layers.59", "differs: 1 of 59 stages"):
        assert words in text


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_is_for_terminals_that_want_it(ulpscope, files, no_color, coloured):
    screen, terminal = pty.openpty()
    environment = os.environ | {"NO_COLOR": no_color, "TERM": "xterm"}
    command = [BUILD / "ulpscope", "diff", *files, "--only", "layers.1"]
    subprocess.run(command, cwd=ulpscope.folder, stdout=terminal, env=environment, check=True)
    text = os.read(screen, 65536)
    os.close(screen)
    os.close(terminal)
    assert (b"\x1b[" in text) == coloured


def test_junit_fails_whatever_did_not_pass(ulpscope, files):
    diff(ulpscope, *files, "--junit", "report.xml")
    suite = ElementTree.parse(ulpscope.folder / "report.xml").find("testsuite")
    failures = {case.get("name"): failure.get("type") for case in suite for failure in case.iter("failure")}
    assert failures == {SHOWN: "differs", "layers.30": "undecided", "every tensor has a partner": "undecided"}
    assert (suite.get("tests"), suite.get("failures")) == (str(len(suite.findall("testcase"))), "3")


def test_a_report_that_cannot_be_written_is_an_error(ulpscope, files):
    assert "missing/report.html" in ulpscope.error("diff", *files, "--html", "missing/report.html")


def test_a_report_never_replaces_a_dump(ulpscope, files):
    assert "would overwrite" in ulpscope.error("diff", *files, "--html", f"./{files[1]}")
    assert diff(ulpscope, *files)["verdict"] == "differs"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def browse(ulpscope, files):
    """Opens the HTML report in headless Chromium, and returns what that prints."""
    chromium = shutil.which("chromium") or unavailable("Chromium is not installed")
    diff(ulpscope, *files, "--html", "report.html")
    # Chromium's sandbox cannot start as root, which is how containers run.
    command = [chromium, "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    command += [f"--user-data-dir={ulpscope.folder / 'profile'}", (ulpscope.folder / "report.html").as_uri()]
    return lambda *options: subprocess.run([*command, *options], capture_output=True, text=True, check=True).stdout


def test_the_page_stands_alone_and_names_stay_text(browse):
    page = Page(browse("--dump-dom"))
    assert SHOWN in page.text
    tags = [tag for tag, _ in page.elements]
    assert not {"script", "link", "img", "iframe"} & set(tags)
    # One chart of all stages, and a heat map and a histogram for each of the two that did not pass.
    assert (tags.count("svg"), tags.count("circle")) == (5, 57)
    # Those two have shapes of their own.
    marks = {
        attributes["class"]: attributes["d"].partition("m")[2]
        for _, attributes in page.elements
        if "mark" in attributes.get("class", "")
    }
    assert len(set(marks.values())) == len(marks) > 0
    targets = {f"#{attributes['id']}" for _, attributes in page.elements if "id" in attributes}
    assert {attributes["href"] for _, attributes in page.elements if "href" in attributes} <= targets


def test_the_heat_map_shows_the_wrong_rows_below_the_right_ones(ulpscope, browse):
    image = optional_module("PIL.Image")
    browse("--window-size=1200,1500", f"--screenshot={ulpscope.folder / 'page.png'}")
    pixels = np.asarray(image.open(ulpscope.folder / "page.png").convert("RGB"))[:, :600]

    def rows_filled_with(colour):
        return np.flatnonzero((pixels == colour).all(-1).sum(-1) > 200)

    right, wrong = rows_filled_with((0xC3, 0xDA, 0xEE)), rows_filled_with((0xDC, 0x4C, 0x31))
    assert len(right) > 100
    assert len(wrong) > 100
    assert right.max() < wrong.min()
