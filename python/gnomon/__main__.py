"""Runs the `gnomon` executable that is bundled with the installed package."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python sets these signals to SIG_IGN, which exec would preserve.
    for signal_number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(signal_number, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "bin/gnomon", ["gnomon", *sys.argv[1:]])


if __name__ == "__main__":
    main()
