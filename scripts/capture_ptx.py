"""Runs the tests' forms of PTX instructions on a GPU, and prints a digest of each one's results.

tests/ptx/h200.txt is such a capture. To see where another card differs, compare the two with diff.
"""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cuda (the default), or cpu for the interpreter")
    device = parser.parse_args().device
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
    harness, probes = (importlib.import_module(f"support.{name}") for name in ("harness", "ptx_probes"))
    with tempfile.TemporaryDirectory() as folder:
        for family in probes.EXACT_FAMILIES:
            for form, results in probes.interpret(harness.Ulpscope(Path(folder)), family, "--device", device):
                print(probes.digest_line(form, results))


if __name__ == "__main__":
    main()
