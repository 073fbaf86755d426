"""What the package writes loses nothing, and says nothing about an earlier run."""

import os
import signal
import threading
import time
import zipfile
from urllib.parse import unquote

import numpy as np
import pytest
import ulpscope as us
from support.harness import optional_module

X = np.arange(1, 9, dtype=np.float32)


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)


@pytest.mark.parametrize(("name", "compress"), [("y.npz", True), ("y.npz", False), ("y.safetensors", False)])
def test_ctrl_c_stops_a_save_and_keeps_the_old_file(tmp_path, name, compress):
    (tmp_path / name).write_text("old")
    # 64 GiB, which takes far longer to write than the signal takes to arrive.
    endless = np.broadcast_to(np.random.default_rng(0).random(1024), (2**23, 1024))

    def interrupt_once_writing():
        while not list(tmp_path.glob(".ulpscope-*")):
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt_once_writing, daemon=True).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            us.save(name, {"x": endless}, compress=compress)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert (tmp_path / name).read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["x.npy", name]


@pytest.mark.parametrize("port", ["x.npy", {"x": "x.npy"}])
def test_a_report_replaces_no_input(port):
    with pytest.raises(us.Error, match="would overwrite the input"):
        us.diff(X, port, junit="./x.npy")
    np.testing.assert_array_equal(np.load("x.npy"), X)


def test_nothing_replaces_the_inputs_of_a_pytorch_model():
    optional_module("torch")
    from ulpscope.torch import export

    with pytest.raises(us.Error, match="would overwrite the input"):
        us.check(lambda x: 2 * x, 2 * X, "x.npy", html="x.npy")
    with pytest.raises(us.Error, match="would overwrite the input"):
        export(lambda x: 2 * x, "x.npy", "x.npy")
    np.testing.assert_array_equal(np.load("x.npy"), X)


@pytest.mark.filterwarnings("ignore::ulpscope.Note")
def test_a_plain_number_beside_the_input_of_a_pytorch_model_is_no_input():
    torch = optional_module("torch")
    torch.save({"pixels": torch.from_numpy(X), "step": 3}, "inputs.pt")
    np.testing.assert_array_equal(us.run(lambda x: 2 * x, "inputs.pt")["output"], 2 * X)


def test_a_file_that_an_earlier_call_read_can_be_written():
    us.diff("x.npy", "x.npy")
    us.save("x.npy", us.load("x.npy")["x"] + 1)
    us.save("x.npy", "x.npy", dtype="f16")
    np.testing.assert_array_equal(np.load("x.npy"), (X + 1).astype("f2"), strict=True)


def test_one_tensor_does_not_replace_its_archive():
    np.savez("both.npz", a=X, b=X)
    with pytest.raises(us.Error, match="would overwrite the input"):
        us.save("both.npz", "both.npz:a")


@pytest.mark.parametrize(
    ("fail", "kind", "words"),
    [
        (lambda **reports: us.diff(X, "absent.npy", **reports), us.Error, "does not exist"),
        (lambda **reports: us.diff(X, X, no_such=1, **reports), us.Error, "has no option"),
        (lambda **reports: us.diff(X, None, **reports), TypeError, "not None"),
        (lambda **reports: us.check(7, X, X, **reports), TypeError, "a model is a path"),
    ],
)
def test_an_exception_is_in_the_reports(tmp_path, fail, kind, words):
    assert us.diff(X, X, junit="report.xml", html="report.html")
    with pytest.raises(kind, match=words):
        fail(junit="report.xml", html=tmp_path / "report.html")
    assert "<error" in (tmp_path / "report.xml").read_text()
    assert all(words in report.read_text() for report in tmp_path.glob("report.*"))


def test_no_member_of_an_archive_leads_out_of_its_folder():
    unsafe = ["/layers.0/Add", "../../up", "a/../../b", "..\\up", "\\root", "C:/x", "//x"]
    safe = ["a/b", "a..b/c", "..", "x:0", "100%", "a%20b"]
    tensors = {name: X + index for index, name in enumerate([*unsafe, "%2Flayers.0/Add", *safe])}
    us.save("out.npz", tensors)
    with zipfile.ZipFile("out.npz") as archive:
        members = [name.removesuffix(".npy") for name in archive.namelist()]
        assert archive.testzip() is None
    for member in members[: len(unsafe)]:
        assert not {"", "..", "C:"} & set(member.replace("\\", "/").split("/"))
    assert [unquote(member) for member in members[: -len(safe)]] == list(tensors)[: -len(safe)]
    assert members[-len(safe) :] == safe
    np.testing.assert_equal(us.load("out.npz"), tensors)


def test_the_members_of_other_programs_keep_their_names():
    np.savez("theirs.npz", **{"%2Fa": X, "/b": X})
    assert list(us.load("theirs.npz")) == ["%2Fa", "/b"]
