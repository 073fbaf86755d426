import numpy as np
import pytest
from support.tensor_files import assert_all_same, assert_same, names, notes, read_all, read_one

MATRIX = np.array([[1.5, -2.25, 3.0], [0.004, 5e6, -0.5]])
CLEAN = "1.5,-2.25,3\n0.004,5e6,-0.5\n"
SAME_AS_CLEAN = {
    "clean": CLEAN,
    "no last line feed": CLEAN.rstrip(),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "header": "a,b,c\n" + CLEAN,
    "title and header": "Outputs of layer 3\n\ncol 0,col 1,col 2\n" + CLEAN,
    "title in brackets": "[info] dumping the outputs\n" + CLEAN,
    "comments": "# shape 2 3\n" + CLEAN.replace("\n", " # row\n"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n \n,,\n"),
    "spaces": CLEAN.replace(",", "   "),
    "tabs": CLEAN.replace(",", "\t"),
    "commas and tabs": CLEAN.replace(",", ",\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and tabs": CLEAN.replace(",", "\t").replace(".", ","),
    "quotes": '"1,5","-2,25","3"\n"0,004","5e6","-0,5"\n',
    "C initialisers": "+1.5f, -2.25f, 3.f,\n.004f, 5E+06, -0x1p-1,\n",
    "pandas": ",0,1,2\n0,1.5,-2.25,3.0\n1,0.004,5000000.0,-0.5\n",
    "pandas with names": ",a,b,c\nx,1.5,-2.25,3.0\ny,0.004,5000000.0,-0.5\n",
    "str of an array": str(MATRIX),
    "repr of an array": "logits:\n" + repr(MATRIX.astype(np.float32)),
    "printed tensor": "tensor([[1.5, -2.25, 3.],\n  [0.004, 5e6, -0.5]], device='cuda:0',\n  grad_fn=<AddBackward0>)\n",
    "label": f"output: {MATRIX}\n",
    "label without a colon": f"layer 3 output {MATRIX!r}\n",
    "label of an f-string": f"{MATRIX=}\n",
    "label after a prefix": f"[info] 12:30:01 output: {MATRIX.tolist()}\n",
    "counts above": "layer: 3\nshape: [2, 3]\nOutput [1, 3] of it\ntorch.Size([2, 3])\n" + CLEAN,
    "a list on each line": "[1.5, -2.25, 3]\n[0.004, 5e6, -0.5]\n",
}


@pytest.fixture
def write(tmp_path):
    return lambda text: (tmp_path / "x.csv").write_bytes(text if isinstance(text, bytes) else text.encode())


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_each_form_gives_the_clean_result(ulpscope, write, form):
    write(SAME_AS_CLEAN[form])
    assert_same(read_one(ulpscope, "x.csv"), MATRIX)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_labelled_prints_are_tensors_of_those_names(ulpscope, write, line_end):
    text = """Loading the model
q: tensor([[1.5, 2.],

        [3., 4.]], device='cuda:0',
       grad_fn=<AddBackward0>)
k:
 [[0.5]
 [0.25]]
mask = tensor([ True, False])
loss: tensor(0.5300, grad_fn=<MeanBackward0>)
mean np.float32(0.25)
q: [7 8]
row: 1.5 2.5 3.5
step: 3
accuracy 0.75
Done
"""
    write(text.replace("\n", line_end))
    expected = {
        "q": [[1.5, 2], [3, 4]],
        "k": [[0.5], [0.25]],
        "mask": [1, 0],
        "loss": 0.53,
        "mean": 0.25,
        "q#2": [7, 8],
    }
    assert_all_same(read_all(ulpscope, "x.csv"), expected | {"row": [1.5, 2.5, 3.5], "step": 3, "accuracy": 0.75})


def test_a_lone_tensor_under_a_heading_is_named_after_its_file(ulpscope, write):
    write("logits:\n" + CLEAN)
    assert names(ulpscope, "x.csv") == ["x"]


def test_the_numbers_of_titles_and_of_an_index_are_not_lost(ulpscope, tmp_path):
    for text in "class: {}\n1.5 2.5\n", ",a,b\n{},1.5,2.5\n":
        (tmp_path / "a.csv").write_text(text.format(1))
        (tmp_path / "b.csv").write_text(text.format(2))
        ulpscope("diff", "a.csv", "a.csv")
        ulpscope("diff", "a.csv", "b.csv", status=3)


@pytest.mark.parametrize("shape", [(7,), (1, 7), (4, 3), (1,)])
def test_savetxt_reads_as_loadtxt_does(ulpscope, tmp_path, shape):
    np.savetxt(tmp_path / "x.txt", np.random.default_rng(4).standard_normal(shape) * 1e-310, header="values")
    assert_same(read_one(ulpscope, "x.txt"), np.loadtxt(tmp_path / "x.txt", ndmin=1))


def test_values_that_are_not_finite_are_data_even_on_the_first_line(ulpscope, write):
    write("nan -nan(ind) inf -Infinity\n1 2 3 4\n")
    assert_same(read_one(ulpscope, "x.csv"), [[np.nan, np.nan, np.inf, -np.inf], [1, 2, 3, 4]])


def test_integers_stay_exact(ulpscope, write):
    write("9007199254740993 -7 +2\n")
    assert_same(read_one(ulpscope, "x.csv"), [2**53 + 1, -7, 2])


@pytest.mark.parametrize(("style", "digits", "step"), [("%.4f", 7, 1e-4), ("%.3e", 4, 1e-6), ("%g", 6, 1e-8)])
def test_the_rounding_of_printing_is_recorded(ulpscope, tmp_path, style, digits, step):
    np.savetxt(tmp_path / "x.txt", [123.456789, -0.00123456789, 0], style)
    ulpscope("convert", "x.txt", "x.safetensors")
    for source in ("x.txt", "x.safetensors"):
        (tensor,) = ulpscope.json("inspect", source)["tensors"]
        assert (tensor["printed_digits"], tensor["printed_step"]) == (digits, step)


def test_a_description_gives_text_its_format_and_shape(ulpscope, tmp_path):
    values = np.random.default_rng(5).standard_normal((2, 3, 4), np.float32)
    np.savetxt(tmp_path / "dump.out", values.ravel(), "%.9g")
    assert_same(read_one(ulpscope, "dump.out:f32:2x3x4"), values)


@pytest.mark.parametrize(
    ("form", "words"),
    [("header", '"a,b,c"'), ("decimal commas", "decimal marks"), ("pandas", "index")],
)
def test_each_guess_is_shown(ulpscope, write, form, words):
    write(SAME_AS_CLEAN[form])
    assert words in notes(ulpscope, "x.csv")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1,2,3\n4,5", "line 2: this row has 2 items, and those before it have 3"),
        ("1,2,3\n4,,6\n", "line 2: a cell is empty"),
        ("1.5,,\n4,5,6\n", "line 2: this row has 3 items"),
        (",1.5,2.5\n4,5,6\n", "line 1"),
        ("1,2,3\r\n\r\n4,oops,6\r\n", 'line 3: "oops" is not a number'),
        ("1,oops,3\n4,5,6\n", "line 1"),
        ("1.5x\n2.5\n", "line 1"),
        ("\u22121.5\n2.5\n", "line 1"),
        ("1\n2\ndone\n", 'line 3: "done"'),
        ("1 1e999\n1 2\n", "line 1"),
        ("1,234;5,678\n", "decimals or thousands"),
        ("1.234,5;2\n1;2\n", "line 1"),
        ("0,1,2\n1.5,2.5,3.0\n", "may be headings"),
        ("1,2\n#N/A,4\n", 'line 2: "#N/A"'),
        ("#DIV/0!\n2.5\n", "line 1"),
        ("0.5\n1.#INF\n", 'line 2: "1.#INF"'),
        ("1,5;2.5\n", "a decimal point"),
        ("1,5\n0,05\n", '"0,05" may be two columns'),
        ("1 2 ... 8 9\n", "not complete"),
        (str(np.zeros(2000)), "not complete"),
        ("[[1, 2], [3, 4", "never closed"),
        ("out: [[1.5, 2], [3, 4", "never closed"),
        (f"out: {np.zeros(2000)}", "not complete"),
        ("1 2\nNA 3.5\n", 'line 2: "NA"'),
        ("[[1, 2], 3]", "a number stands where"),
        ("[0] 1.5\n[1] 2.5\n", "follows the lists"),
        ("x[0] = 1.5\n", "no line holds only numbers"),
        ("1 2\n".encode("utf-16"), "UTF-16"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(ulpscope, write, text, words):
    write(text)
    assert words in ulpscope.error("inspect", "x.csv")
