"""Run benchmark functions in another virtual environment, with one JSON request and one JSON reply per line."""

import importlib
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

PROJECT_ROOT = Path(__file__).parents[1]


class Worker:
    """The client of a worker process. The benchmark and the tests against reference libraries both use it."""

    def __init__(self, environment_directory, **variables):
        """Start a worker with the Python of `environment_directory`, and with the extra environment `variables`."""
        python = PROJECT_ROOT / environment_directory / "bin" / "python"
        inherited = {name: value for name, value in os.environ.items() if "SPARK" not in name}
        self._process = subprocess.Popen(
            [python, "-W", "ignore", "-m", "benchmarks.worker"],
            cwd=PROJECT_ROOT,
            env=inherited | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def call(self, function, data_directory, **arguments):
        """Call `function`, given as "module.name", and return a dict of its `seconds` and its `values`."""
        print(json.dumps([function, str(data_directory), arguments]), file=self._process.stdin, flush=True)
        reply = self._process.stdout.readline()
        if not reply:
            raise RuntimeError(f"{function} failed")
        return json.loads(reply)

    def read_memory_mb(self, only_python):
        """Return the resident memory of the worker and all its descendants, or of the Python processes among them."""
        pending_ids = [self._process.pid]
        total_bytes = 0
        while pending_ids:
            process_directory = Path(f"/proc/{pending_ids.pop()}")
            # A process may exit at any time.
            with suppress(OSError):
                if not only_python or "python" in (process_directory / "comm").read_text():
                    page_count = int((process_directory / "statm").read_text().split()[1])
                    total_bytes += page_count * os.sysconf("SC_PAGE_SIZE")
                for task_directory in (process_directory / "task").iterdir():
                    pending_ids += map(int, (task_directory / "children").read_text().split())
        return total_bytes / 2**20

    def close(self):
        self._process.stdin.close()
        self._process.wait()


def handle_requests():
    """Answer the requests on standard input. Whatever the functions print is redirected to standard error."""
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    for line in sys.stdin:
        qualified_name, data_directory, arguments = json.loads(line)
        module_name, function_name = qualified_name.split(".")
        function = getattr(importlib.import_module(f"benchmarks.{module_name}"), function_name)
        start_time = time.perf_counter()
        values = function(data_directory, **arguments)
        seconds = time.perf_counter() - start_time
        print(json.dumps({"seconds": seconds, "values": values}), file=replies, flush=True)


if __name__ == "__main__":
    handle_requests()
