"""Starts the lamina program, which the package carries."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    program = Path(__file__).with_name("lamina")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, which exec would pass on
    os.execv(program, ["lamina", *sys.argv[1:]])


if __name__ == "__main__":
    main()
