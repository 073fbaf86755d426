import json

import numpy as np
import pytest
from support.tensor_files import assert_all_same, assert_same, notes, read_all, read_one


def test_nested_lists_with_what_python_writes_for_nan(ulpscope, tmp_path):
    values = np.random.default_rng(6).standard_normal((2, 3, 4))
    values[0, 0] = [np.nan, np.inf, -np.inf, 1e-320]
    (tmp_path / "x.json").write_text("\ufeff" + json.dumps(values.tolist(), indent=1).replace("\n", "\r\n"))
    assert_same(read_one(ulpscope, "x.json"), values)


def test_arrays_are_named_by_their_keys_and_the_rest_is_noted(ulpscope, tmp_path):
    document = {
        'say "NaN"': [1, 2],
        "layers": [{"out": [0.5, "nan"]}, {"out": [[True], [False]]}],
        "tokens": ["7", "cats"],
        "loss": 0.25,
        "flat": {"dims": [2, 1], "type": "float32", "data": [1.5, 2]},
    }
    (tmp_path / "x.json").write_text(json.dumps(document))
    expected = {'say "NaN"': [1, 2], "layers.0.out": [0.5, np.nan], "layers.1.out": [[1], [0]]}
    assert_all_same(read_all(ulpscope, "x.json"), expected | {"loss": 0.25, "flat": [[1.5], [2]]})
    assert '"tokens"' in notes(ulpscope, "x.json")


def test_scalars_stand_beside_a_shaped_tensor(ulpscope, tmp_path):
    document = {"id": 2**60 + 1, "data": [1.5, 2], "best": float("inf"), "shape": [2, 1], "done": True}
    (tmp_path / "x.json").write_text(json.dumps({"t": document}))
    assert_all_same(read_all(ulpscope, "x.json"), {"t.id": 2**60 + 1, "t": [[1.5], [2]], "t.best": np.inf, "t.done": 1})


@pytest.mark.parametrize("line_end", ["\n", "\r\n", " \n\n"])
def test_json_lines_are_a_list_of_their_objects(ulpscope, tmp_path, line_end):
    lines = [json.dumps({"box": [1, index], "text": "}\n{", "score": 0.5}) + line_end for index in range(2)]
    (tmp_path / "x.jsonl").write_text("\ufeff" + "".join(lines))
    assert_all_same(read_all(ulpscope, "x.jsonl"), {"0.box": [1, 0], "0.score": 0.5, "1.box": [1, 1], "1.score": 0.5})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"x": [[1, 2], [3]]}', 'in "x": this row has 1 items'),
        ("[1, [2]]", "a list stands where"),
        ('[["n/a", 2], [3, 4]]', '"n/a" stands among numbers'),
        ("[1.5, null]", "may mean NaN"),
        ("[null, 1.5]", "may mean NaN"),
        ('[1, "..."]', '"..." stands among numbers'),
        ('{"shape": [2, 2], "data": [1.5]}', "cannot reshape"),
        ("[1,\n2", "line 2"),
        ("[" * 100_000, "nested more than"),
        ('{"a":' * 100_000, "nested more than"),
        ('{"a": "b"}', "holds no tensors"),
    ],
    ids=lambda value: value[:30],
)
def test_what_is_ambiguous_or_broken_is_named(ulpscope, tmp_path, text, words):
    (tmp_path / "x.json").write_text(text)
    assert words in ulpscope.error("inspect", "x.json")
