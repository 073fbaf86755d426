"""Checks a dump of llama.cpp against the model of `transformers` that its GGUF file was made from."""

import argparse
import sys
from typing import Any

import numpy as np
import torch
import transformers
import ulpscope


def check_dump(model: Any, gguf: str, dump: str, precision: str = "ggml") -> ulpscope.Report:
    # The reference takes the prompt and the decoded tokens at once.
    passes = [ids for name, ids in ulpscope.load(dump).items() if name.startswith("input_ids")]
    inputs = {"input_ids": np.concatenate(passes, axis=1).astype(np.int64), "use_cache": False}
    with torch.no_grad():
        return ulpscope.check(model, dump, inputs, precision=precision, weights=gguf)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a name on Hugging Face, or a folder")
    parser.add_argument("gguf")
    parser.add_argument("dump")
    parser.add_argument("--precision", default="ggml", help="ggml,cache=q8_0 for a quantised cache")
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    report = check_dump(model, options.gguf, options.dump, options.precision)
    print(report)
    return 0 if report else 1 if report.verdict == "differs" else 3


if __name__ == "__main__":
    sys.exit(main())
