"""Files that other projects wrote, against the tables of their README."""

import json
import math
import re

import numpy as np
from support.tensor_files import listing, read_one

FORMATS = {"float64": "f64", "float32": "f32", "F32": "f32", "float16": "f16", "bfloat16": "bf16", "int64": "i64"}


def test_every_sample_reads_as_its_readme_says(ulpscope, shared_data):
    folder = shared_data / "formats"
    sections = dict(re.findall(r"^## (\S+)\n(.*?)(?=^## |\Z)", (folder / "README.md").read_text(), re.S | re.M))
    assert set(sections) == {path.name for path in folder.iterdir()} - {"README.md", "LICENSES.txt"}
    for file, section in sections.items():
        rows = [[cell.strip(" `") for cell in line.split("|")[1:6]] for line in re.findall(r"^\| .*", section, re.M)]
        expected = []
        for name, dtype, shape, total, weighted in rows[1:]:
            if dtype == "not a tensor":
                number = json.loads(re.search(rf"`{name}`.* value (\S+)", section)[1])
                assert read_one(ulpscope, f"{folder / file}:{name}") == number
                expected.append((name, "i64" if isinstance(number, int) else "f64", []))
                continue
            label = (folder / file).stem if name == "(none)" else name
            expected.append((label, FORMATS.get(dtype, dtype), json.loads(shape)))
            values = read_one(ulpscope, f"{folder / file}:{label}", "--dtype", "f64").ravel()
            if total == "NaN":
                np.testing.assert_array_equal(values, [np.nan, -np.inf, 0, np.inf])
                continue
            assert math.fsum(values) == float(total), (file, name)
            assert math.fsum(values * np.arange(1, values.size + 1)) == float(weighted), (file, name)
        assert listing(ulpscope, folder / file) == expected
