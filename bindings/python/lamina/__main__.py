"""Starts the lamina program, which the package carries."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    program = Path(__file__).with_name("lamina")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, which exec would pass on
    # In a root with no /proc, the loader needs this to find the library beside the program.
    environment = {**os.environ, "LD_ORIGIN_PATH": str(program.parent)}
    os.execve(program, ["lamina", *sys.argv[1:]], environment)


if __name__ == "__main__":
    main()
