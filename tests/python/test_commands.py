"""`check`, `diff` and `run` say what the command says."""

import html
import inspect
import pickle
import re
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from support.harness import BUILD, REPOSITORY, optional_module

us = optional_module("ulpscope")

DEMO = REPOSITORY / "examples" / "demo"
MODEL = DEMO / "model.onnx"
X = np.fromfile(DEMO / "input.f32", np.float32).reshape(24, 32)


@pytest.fixture
def buggy_dump(tmp_path):
    path = tmp_path / "port.ulpdump"
    subprocess.run([BUILD / "demo_port", DEMO, "--bug"], env={"ULPSCOPE_DUMP": path}, check=True)
    return path


def test_a_report_is_the_commands(ulpscope, buggy_dump):
    report = us.check(MODEL, buggy_dump, inputs=DEMO / "input.f32", precision="f16")
    words = ["check", MODEL, buggy_dump, "--inputs", DEMO / "input.f32", "--precision", "f16"]
    assert f"{report}\n" == ulpscope(*words, "--html", "page.html", status=1).stdout
    assert report.to_dict() == ulpscope.json(*words, status=1)
    assert report.to_html() == (ulpscope.folder / "page.html").read_text()
    assert html.unescape(re.search('srcdoc="([^"<]*)"', report._repr_html_())[1]) == report.to_html()


def test_a_port_in_memory_gets_its_cause(buggy_dump):
    report = pickle.loads(pickle.dumps(us.check(MODEL, us.load(buggy_dump), X, precision=np.float16)))
    assert (report.verdict, report.first_difference, bool(report)) == ("differs", "layers.1.attention", False)
    (stage,) = [stage for stage in report.stages if stage.verdict == "differs"]
    assert (stage.shape, stage.causes[0].kind) == ((24, 32), "attention_scale")
    assert stage["noise"]["rms_z"] > stage["noise"]["rms_z_limit"]


def test_undecided_is_false():
    report = us.diff({"a": X, "b": X + 1}, {"a": X})
    assert (report.verdict, report.passed, bool(report)) == ("undecided", False, False)
    assert us.diff({"a": X, "b": X + 1}, {"a": X}, allow_missing=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", ["array", "tuple", "dict", "dict of paths"])
def test_run_takes_inputs_in_any_form(form, tmp_path):
    session = onnxruntime.InferenceSession(MODEL)
    name = session.get_inputs()[0].name
    np.save(tmp_path / "x.npy", X)
    inputs = {"array": X, "tuple": (X,), "dict": {name: X}, "dict of paths": {name: tmp_path / "x.npy"}}[form]
    np.testing.assert_allclose(us.run(MODEL, inputs)["output"], session.run(None, {name: X})[0], atol=1e-5)


def test_run_returns_stages_and_warns_of_overflow():
    with pytest.warns(us.Note, match="overflow f16"):
        stages = us.run(MODEL, X * 1e5, precision="f16", stages=["*.norm1", "output"], threads=1)
    assert list(stages) == ["layers.0.norm1", "layers.1.norm1", "output"]
    assert stages["output"].dtype == np.float16


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"precision": "f17"}, ["--precision", "f17"]),
        ({"precision": "f16", "ulp": 0}, ["--precision", "f16", "--ulp", "0"]),
        ({"rtol": -1.0}, ["--rtol=-1"]),
        ({"ulp": 1.5}, ["--ulp", "1.5"]),
        ({"threads": 0}, ["--threads", "0"]),
        ({"only": ["nothing*"]}, ["--only", "nothing*"]),
        ({"set": {"a": 1}}, ["--set", "a=1"]),
        ({"device": "cuda"}, ["--device", "cuda"]),
        ({"capture_mma": True}, ["--capture-mma"]),
        ({"baseline": "absent.npz"}, ["--baseline", "absent.npz"]),
    ],
)
def test_a_bad_argument_gets_the_commands_message(ulpscope, buggy_dump, keywords, words):
    with pytest.raises(us.Error) as raised:
        us.check(MODEL, buggy_dump, DEMO / "input.f32", **keywords)
    assert isinstance(raised.value, ValueError)
    message = ulpscope.error("check", MODEL, buggy_dump, "--inputs", DEMO / "input.f32", *words)
    assert message == f"ulpscope: {raised.value}\n"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: us.diff(X, X, rtoll=1), us.Error, 'no option "--rtoll"'),
        (lambda: us.diff(X, X, rtol=True), us.Error, "--rtol needs a value"),
        (lambda: us.diff(X, X, exact="no"), us.Error, "--exact takes no value"),
        (lambda: us.diff(X, X, ulp=[1, 2]), us.Error, "--ulp takes one value"),
        (lambda: us.diff(X, {}), us.Error, "port holds no tensors"),
        (lambda: us.diff(None, X), TypeError, "reference: a path, an array or a dict"),
        (lambda: us.check(X, X), TypeError, "a model is a path"),
        (lambda: us.run(MODEL), us.Error, "no value for input"),
        (lambda: us.run(MODEL, X[:3]), us.Error, r"it has shape \[3, 32\]"),
        (lambda: us.run(MODEL, (X, X)), us.Error, "inputs holds 2 tensors"),
        (lambda: us.load(DEMO / "port.cpp"), us.Error, "nothing says what the bytes"),
        (lambda: us.save("/no/such/folder.npy", X), us.Error, "cannot write"),
    ],
)
def test_misuse_is_an_ordinary_exception(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("name", ["check", "diff", "run"])
def test_every_option_of_a_command_is_a_typed_keyword(ulpscope, name):
    options = set(re.findall(r"^  (?:-\w,)?--([\w-]+)", ulpscope(name, "--help").stdout, re.MULTILINE))
    parameters = inspect.signature(getattr(us, name)).parameters
    typed = {*parameters, *parameters["options"].annotation.__args__[0].__annotations__}
    positional = {"model", "reference", "port", "options"}
    assert {key.replace("_", "-") for key in typed - positional} == options - {"help", "json", "input", "output"}


def test_threads_may_call_at_once():
    scales = [1, 2, 3, 4] * 2
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda scale: us.run(MODEL, X * scale, precision="bf16")["output"], scales))
    for scale, result in zip(scales, results, strict=True):
        np.testing.assert_array_equal(result, us.run(MODEL, X * scale, precision="bf16")["output"])


def run_script(script, *flags):
    return subprocess.check_output([sys.executable, *flags, "-c", textwrap.dedent(script)], text=True, timeout=120)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_long_call_lets_other_threads_run_and_stops_on_ctrl_c(threads):
    # The comparison would take hours, and the timer needs the GIL to send its signal.
    script = f"""
        import os, signal, threading, numpy, ulpscope
        signal.signal(signal.SIGINT, signal.default_int_handler)
        endless = numpy.broadcast_to(numpy.arange(4096.0), (1 << 20, 4096))
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        stages = dict.fromkeys(range(999), endless)
        try:
            ulpscope.diff(stages, stages, threads={threads})
        except KeyboardInterrupt:
            print("stopped, then", ulpscope.diff(endless[0], endless[1]).verdict)
    """
    assert run_script(script) == "stopped, then identical\n"


def test_the_package_needs_only_numpy():
    script = """
        import sys, ulpscope
        ulpscope.assert_close([1.0], [1.0])
        print(sorted({name.partition(".")[0] for name in sys.modules if name[0] != "_"} - sys.stdlib_module_names))
    """
    assert set(eval(run_script(script))) - set(eval(run_script("import sys; print(list(sys.modules))"))) == {
        "numpy",
        "ulpscope",
    }


def test_the_package_includes_the_command():
    assert (
        subprocess.check_output([sys.executable, "-m", "ulpscope", "--version"], text=True)
        == f"ulpscope {us.__version__}\n"
    )


def test_only_a_file_may_list_its_extents_in_reverse(tmp_path):
    reference = np.random.default_rng(1).standard_normal((17, 48))
    port = reference.reshape(48, 17)
    np.save(tmp_path / "port.npy", port)
    assert us.diff(reference, port).verdict == "differs"
    assert us.diff(reference, tmp_path / "port.npy").verdict == "identical"
    assert us.diff({"y": reference}, {"y": tmp_path / "port.npy"}).verdict == "identical"
