"""What is skipped withholds the pass, and does not keep the rest from being read."""

import decimal
import fractions
import json
import zipfile

import numpy as np
import pytest
from support import onnx_models
from support.diffing import diff, gaussian
from support.harness import optional_module
from support.tensor_files import assert_same, names, read_one

torch = optional_module("torch")

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X = gaussian(6, 10)


def beside_x_in_pt(make):
    return ".pt", lambda path, k: torch.save({"x": torch.from_numpy(X), "odd": make(k)}, path)


def beside_x_in_npz(make):
    return ".npz", lambda path, k: np.savez(path, x=X, odd=make(k))


def beside_x_in_json(make):
    return ".json", lambda path, k: path.write_text(json.dumps({"x": X.tolist(), "odd": make(k)}))


def beside_x_in_text(make):
    return ".txt", lambda path, k: path.write_text(f"{make(k)}\nx: {X.tolist()}\n")


def beside_x_in_folder(name, write):
    def save(path, k):
        path.mkdir()
        np.save(path / "x.npy", X)
        write(path / name, k)

    return "", save


def saved_twice(suffix, save):
    def write(path, k):
        with path.open("wb") as file:
            save(file, X)
            save(file, k * X[:k])

    return suffix, write


def foreign_member(path, k):
    np.savez(path, x=X)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("odd.bin", (k * X).tobytes())


# Each writes `x`, and something that depends on k.
UNREAD = {
    "bytes": beside_x_in_pt(lambda k: (k * X).tobytes()),
    "vast integer": beside_x_in_pt(lambda k: k << 80),
    "set": beside_x_in_pt(lambda k: {k}),
    "fraction": beside_x_in_pt(lambda k: fractions.Fraction(k, 7)),
    "masked array": beside_x_in_pt(lambda k: np.ma.masked_less(k * X, 0)),
    "module": beside_x_in_pt(lambda k: torch.nn.PReLU(init=k)),
    "nested tensor": beside_x_in_pt(lambda k: torch.nested.nested_tensor([torch.ones(k), torch.ones(3)])),
    "packed codes": beside_x_in_pt(lambda k: torch.quantize_per_tensor(k * torch.ones(4), 1, 0, torch.quint4x2)),
    "dates": beside_x_in_npz(lambda k: np.array([k], "datetime64[D]")),
    "records": beside_x_in_npz(lambda k: np.array([(k, 0.5)], "i4,f4")),
    "long double": beside_x_in_npz(np.longdouble),
    "foreign member": (".npz", foreign_member),
    "second torch.save": saved_twice(".pt", lambda file, x: torch.save({"x": torch.from_numpy(x)}, file)),
    "second legacy save": saved_twice(
        ".pt", lambda file, x: torch.save({"x": x}, file, _use_new_zipfile_serialization=False)
    ),
    "second savez": saved_twice(".npz", lambda file, x: np.savez(file, x=x)),
    "abridged print": beside_x_in_text(lambda k: f"odd: {k * torch.ones(2000)}"),
    "complex print": beside_x_in_text(lambda k: f"odd: {torch.tensor([k * 1j])}"),
    "numbers among words": beside_x_in_text(lambda k: f"loss {k}.5 after step 3"),
    "raw file": beside_x_in_folder("odd.out", lambda path, k: (k * X).tofile(path)),
    "file with no extension": beside_x_in_folder("odd", lambda path, k: np.savetxt(path, k * X)),
    "table with words": beside_x_in_folder("odd.csv", lambda path, k: path.write_text(f"cat,tabby,0.{k}\n")),
    "odd array": beside_x_in_folder("odd.npy", lambda path, k: np.save(path, np.array([k], "timedelta64[s]"))),
}
LABELS = {
    "string": beside_x_in_pt(lambda k: f"class {k}"),
    "tokens": beside_x_in_pt(lambda k: ["a"] * k),
    "decimal": beside_x_in_pt(decimal.Decimal),
    "None": beside_x_in_pt(lambda k: [None, "cat"][k - 1]),
    "array of strings": beside_x_in_npz(lambda k: np.array(["cat", "dog"][k - 1 :])),
    "JSON string": beside_x_in_json(lambda k: f"0.{k}"),
    "JSON tokens": beside_x_in_json(lambda k: ["a"] * k),
}
READ = {
    "number": beside_x_in_pt(lambda k: 0.93 * k),
    "list": beside_x_in_pt(lambda k: (k * X).tolist()),
    "complex array": beside_x_in_npz(lambda k: X + k * 1j),
    "JSON number": beside_x_in_json(lambda k: 0.43 * k),
    "JSON boolean": beside_x_in_json(lambda k: k == 1),
    "printed number": beside_x_in_text(lambda k: f"odd: {0.43 * k}"),
    "printed mask": beside_x_in_text(lambda k: f"odd: {torch.arange(3) < k}"),
    "JSON Lines": beside_x_in_folder("odd.jsonl", lambda path, k: path.write_text(f'{{"a": 1}}\n{{"a": {k}}}\n')),
}


@pytest.fixture
def pair(tmp_path):
    """Writes a file for each k, and returns their names."""

    def write(case, *ks):
        suffix, save = case
        for side, k in zip("ab", ks, strict=True):
            save(tmp_path / f"{side}{suffix}", k)
        return f"a{suffix}", f"b{suffix}"

    return write


@pytest.mark.parametrize("case", UNREAD)
def test_numbers_that_are_not_read_count_as_unpaired(ulpscope, pair, case):
    files = pair(UNREAD[case], 1, 2)
    report = diff(ulpscope, *files)
    assert report["verdict"] == "undecided"
    assert [(stage["name"], stage["verdict"]) for stage in report["stages"]] == [("x", "identical")]
    unpaired = report["unpaired"]["reference"] + report["unpaired"]["port"]
    assert len(unpaired) == 2
    assert any(f'did not read "{unpaired[0]}"' in note for note in report["notes"])
    for options in ["--allow-missing"], ["--only", "x"], ["--ignore", unpaired[0], "--ignore", unpaired[1]]:
        ulpscope("diff", *files, *options)
    assert_same(read_one(ulpscope, f"{files[1]}:x", "--dtype", "f32"), X)
    ulpscope("diff", f"{files[0]}:x", f"{files[1]}:x")


@pytest.mark.parametrize("case", LABELS)
def test_a_label_matters_if_the_other_side_says_something_else(ulpscope, pair, case):
    ulpscope("diff", *pair(LABELS[case], 1, 1))
    files = pair(LABELS[case], 1, 2)
    assert "on both sides, but not compared: odd" in ulpscope("diff", *files, status=3).stdout
    ulpscope("diff", *files, "--ignore", "odd")
    ulpscope("diff", files[0], f"{files[1]}:x")


@pytest.mark.parametrize("case", READ)
def test_what_is_read_is_compared(ulpscope, pair, case):
    assert diff(ulpscope, *pair(READ[case], 1, 2))["first_difference"].startswith(("odd", "1.a"))


@pytest.mark.parametrize(("score", "passes"), [(0.93, True), (float(np.float32(0.93)), True), (0.94, False)])
def test_few_digits_excuse_no_other_number(ulpscope, tmp_path, score, passes):
    (tmp_path / "a.json").write_text('{"score": 0.93}')
    (tmp_path / "b.json").write_text(json.dumps({"score": score}))
    assert (ulpscope("diff", "a.json", "b.json", status=None).returncode == 0) == passes


def test_documents_in_a_folder_do_not_withhold_the_pass(ulpscope, tmp_path):
    texts = {"README.md": "| 1.5 | 2 |", "notes.txt": "Made on 2026-01-05 by v1.2", "run.log": "All done in 1.5 s"}
    texts |= {"config.json": '{"eps": 1e-5}', "port.cpp": "float x = 1.5;", "DONE": ""}
    beside_x_in_folder("x.npy", lambda path, k: None)[1](tmp_path / "dump", 1)
    for name, text in texts.items():
        (tmp_path / "dump" / name).write_text(text)
    for _ in range(2):
        ulpscope("diff", "dump", "dump", "--junit", "dump/report.xml", "--save-limits", "dump/limits.toml")


@pytest.fixture
def scaling(ulpscope, tmp_path):
    """The start of a check of y = x * w."""
    model = onnx_models.model([onnx_models.node("Mul", ["x", "w"], ["y"])], ["y"], {"x": X}, {"w": X[0]})
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", X * X[0])
    return "check", "model.onnx", "--precision", "f32"


def test_a_check_counts_what_its_port_and_its_weights_leave_unread(ulpscope, tmp_path, scaling):
    torch.save({"y": X * X[0], "odd": b"1234"}, tmp_path / "port.pt")
    torch.save({"w": X[0], "odd": b"1234"}, tmp_path / "weights.pt")
    for port in ["port.pt"], ["y.npy", "--weights", "weights.pt"]:
        assert ulpscope.json(*scaling, *port, "--inputs", "x.npy", status=3)["unpaired"]["port"] == ["odd"]
        ulpscope(*scaling, *port, "--inputs", "x.npy", "--ignore", "odd")


def test_a_plain_number_does_not_stand_in_the_way_of_a_lone_tensor(ulpscope, tmp_path, scaling):
    torch.save({"pixels": X, "step": 3}, tmp_path / "inputs.pt")
    torch.save({"w": X[0], "epoch": 3, "betas": (0.9, 0.99)}, tmp_path / "weights.pt")
    ulpscope(*scaling, "y.npy", "--inputs", "inputs.pt", "--weights", "weights.pt")
    ulpscope(*scaling, "y.npy", "--input", "x=inputs.pt")
    ulpscope("convert", "inputs.pt", "copy.npy")
    assert_same(np.load(tmp_path / "copy.npy"), X)
    assert diff(ulpscope, "inputs.pt", "y.npy")["first_difference"] == "pixels"
    assert diff(ulpscope, "inputs.pt", "x.npy")["unpaired"]["reference"] == ["step"]


def test_plain_numbers_change_neither_the_names_nor_the_order_of_a_folder(ulpscope, tmp_path):
    (tmp_path / "dump").mkdir()
    for name in "1_a", "2_b":
        torch.save({"out": X, "step": 3}, tmp_path / "dump" / f"{name}.pt")
    (tmp_path / "dump" / "run.json").write_text('{"seed": 7}')
    assert names(ulpscope, "dump") == ["1_a", "1_a.step", "2_b", "2_b.step", "run.seed"]
    assert ulpscope.json("inspect", "dump")["ordered"]


def test_picking_what_is_not_read_says_why(ulpscope, pair):
    assert 'the element type "M8[D]"' in ulpscope.error("inspect", pair(UNREAD["dates"], 1, 1)[0] + ":odd")
