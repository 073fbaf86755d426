"""Judges a candidate's ModelNew against a task's Model, and prints the result as JSON."""

import argparse
import contextlib
import json
import runpy
import sys
from typing import Any

import torch
import ulpscope


def built(model: Any, task: dict[str, Any], device: str) -> Any:
    # With one seed, both models get the same parameters.
    torch.manual_seed(0)
    return model(*task["get_init_inputs"]()).to(device).eval()


def judge(task_path: str, candidate_path: str, device: str) -> dict[str, Any]:
    task = runpy.run_path(task_path)
    reference = built(task["Model"], task, device)
    inputs = tuple(x.to(device) if isinstance(x, torch.Tensor) else x for x in task["get_inputs"]())
    try:
        kernel = built(runpy.run_path(candidate_path)["ModelNew"], task, device)
        report = ulpscope.check_kernel(kernel, reference, inputs)
    except Exception as error:
        return {"passed": False, "verdict": None, "error": f"{type(error).__name__}: {error}"}
    causes = [report.fault] if report.fault else [cause for stage in report.stages for cause in stage.causes[:1]]
    return {
        "passed": report.passed,
        "verdict": report.verdict,
        "causes": [cause.detail for cause in causes],
        **report.to_dict()["kernel"],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", help="defines Model, get_inputs and get_init_inputs")
    parser.add_argument("candidate", help="defines ModelNew")
    options = parser.parse_args()
    has_gpu = torch.cuda.is_available()
    with contextlib.redirect_stdout(sys.stderr), contextlib.nullcontext() if has_gpu else ulpscope.triton.on_cpu():
        result = judge(options.task, options.candidate, "cuda" if has_gpu else "cpu")
    print(json.dumps(result, indent=2))
    return 0 if result["passed"] else 1


if __name__ == "__main__":
    sys.exit(main())
