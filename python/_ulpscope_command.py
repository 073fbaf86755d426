"""Starts the `ulpscope` command, which is a native program inside the package.

This module is outside the package, since importing the package and NumPy takes longer than most commands do.
"""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores these signals, and the native program would inherit that setting.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).with_name("ulpscope") / "bin" / "ulpscope", ["ulpscope", *sys.argv[1:]])
