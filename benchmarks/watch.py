"""`python -m benchmarks.watch COMMAND...`: its wall time, and the peak memory of all its processes together."""

import contextlib
import subprocess
import sys
import time

import psutil


def memory(process: psutil.Process) -> int:
    """Proportional set size, which counts a shared page once."""
    with contextlib.suppress(psutil.Error):
        return process.memory_full_info().pss
    return 0


def main() -> None:
    started = time.monotonic()
    command = psutil.Popen(sys.argv[1:])
    peak = own_peak = 0
    while command.poll() is None:
        with contextlib.suppress(psutil.Error):
            own = memory(command)
            peak, own_peak = max(peak, own + sum(map(memory, command.children(True)))), max(own_peak, own)
        with contextlib.suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
            command.wait(3)
    seconds = time.monotonic() - started
    print(
        f"{seconds:.0f} s, peak {peak / 1e9:.1f} GB, of which the driver {own_peak / 1e9:.1f} GB", file=sys.stderr
    )
    sys.exit(command.returncode)


if __name__ == "__main__":
    main()
