"""Runs coremltools' own tests of its operations, with ulpscope in the place of Apple's runtime.

Apple runs these tests on a Mac, so their expected values settle what the documentation leaves open. Other arguments
go to pytest, as in `-k resize`.
"""

import argparse
import os
import random
import subprocess
import tempfile
from collections import Counter, defaultdict
from collections.abc import Generator
from pathlib import Path
from typing import Any

import numpy as np
import pytest

COMMAND = Path(__file__).resolve().parents[1] / "build" / "ulpscope"
# coremltools allows every f16 result an error of 0.5. A few roundings need far less.
F16_TOLERANCE = 0.02
# Among the backends that the tests are written for, ML programs in f32 allow the tightest tolerances.
os.environ.update(PYMIL_TEST_TARGETS="mlprogram", INCLUDE_MIL_FP32_UNIT_TESTS="1", TQDM_DISABLE="1")


class Runtime:
    """A pytest plugin."""

    def __init__(self, cases_per_test: int) -> None:
        self.cases_per_test = cases_per_test
        self.outcomes: Counter[str] = Counter()
        self.refusals: Counter[str] = Counter()
        self.states: dict[str, Any] = {}

    def predict(self, model: Any, inputs: dict[str, Any], names: list[str]) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as folder:
            np.savez(f"{folder}/in.npz", **inputs, **self.states)
            options = [f"--stages={name}" for name in names + ["all"] * model._is_stateful()]
            options += ["--inputs=in.npz"] if inputs or self.states else []
            command = [str(COMMAND), "run", model.package_path, "-o", "out.npz", *options]
            result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            if result.returncode == 2:
                self.refusals[result.stderr.rpartition(": ")[2].partition(". ")[0].strip()] += 1
                self.outcomes["refused"] += 1
                pytest.skip(result.stderr)
            assert result.returncode == 0, result.stderr
            with np.load(f"{folder}/out.npz") as results:
                self.states = {name.removesuffix(".updated"): results[name] for name in results if ".updated" in name}
                return dict(results)

    def compare(self, mlmodel: Any, input_key_values: Any, expected_outputs: Any, **options: Any) -> None:
        """Stands in for coremltools' compare_backend."""
        names = [output.name for output in mlmodel.get_spec().description.output]
        results = self.predict(mlmodel, input_key_values, names)
        operations = mlmodel._mil_program.functions["main"].operations
        is_narrow = any("fp16" in result.shape_str() for operation in operations for result in operation.outputs)
        atol, rtol = (max(options[key], F16_TOLERANCE * is_narrow) for key in ("atol", "rtol"))
        for name, expected in zip(names, expected_outputs.values(), strict=True):
            # Core ML has no scalar outputs.
            actual, wanted = np.atleast_1d(results[name], expected)
            assert actual.shape == wanted.shape
            np.testing.assert_allclose(actual.astype(np.float64), wanted, rtol, atol)
        self.outcomes["agree"] += 1

    def pytest_sessionstart(self) -> None:
        from coremltools.converters.mil.mil.ops.tests import testing_utils
        from coremltools.models import MLModel

        testing_utils.compare_backend = self.compare
        MLModel.make_state = lambda _: self.states

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        cases = defaultdict(list)
        for item in items:
            backend = item.callspec.params.get("backend") if hasattr(item, "callspec") else None
            if getattr(backend, "precision", None) == "fp32":
                cases[item.nodeid.partition("[")[0]].append(item)
        draw = random.Random(0).sample
        items[:] = [item for own in cases.values() for item in draw(own, min(len(own), self.cases_per_test))]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        self.states = {}
        try:
            return (yield)
        except Exception as error:
            frames = pytest.ExceptionInfo.from_exception(error).traceback
            if not any(frame.path == Path(__file__) and frame.name == "compare" for frame in frames):
                pytest.skip(f"it fails before it has a package to run: {error!s:.80}")
            self.outcomes["differ"] += 1
            raise


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=3, help="how many of each test's parameter sets to draw")
    arguments, rest = parser.parse_known_args()
    runtime = Runtime(arguments.cases)
    tests = ["--pyargs", "coremltools.converters.mil.mil.ops.tests", "-c", os.devnull, "-p", "no:cacheprovider"]
    status = pytest.main([*tests, "-q", "--disable-warnings", "--show-capture=no", "--tb=line", *rest], [runtime])
    for reason, count in runtime.refusals.most_common():
        print(f"{count:3} refused: {reason}")
    print(", ".join(f"{count} {outcome}" for outcome, count in runtime.outcomes.most_common()))
    return status


if __name__ == "__main__":
    raise SystemExit(main())
