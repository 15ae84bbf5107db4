"""Runs the exporter beside the demo service until Ctrl-C, then removes all that it made.

    demo.py EXPORTER
"""

import http.client
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RANKS = 4
PORT = 10190
FIRST_RANK_PORT = 10200


def is_serving(root: Path) -> bool:
    connection = http.client.HTTPConnection("127.0.0.1", PORT, timeout=5)
    try:
        connection.request("GET", "/api/status")
        return root.parent.name.encode() in connection.getresponse().read()
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()


def print_tour(exporter: str, root: Path, engine: str) -> None:
    base = f"http://127.0.0.1:{PORT}"
    print(
        f"""
{RANKS} ranks of Python writers are running beside {root}. Try:

  curl {base}/metrics            # every rank, labelled
  curl {base}/metrics/combined   # the service as one
  curl http://127.0.0.1:{FIRST_RANK_PORT + 1}/metrics            # rank 1 on its own port
  {base}/                        # the status page

  {exporter} top

  kill {engine}   # rank 1's engine, and then:
  {exporter} doctor {root}
  {exporter} explain fastdeploy:num_requests_running {root}

Ctrl-C stops it all and cleans up.
""",
        flush=True,
    )


def run(exporter: str, folder: Path) -> int:
    root = folder / "metrics"
    config = folder / "config.yaml"
    config.write_text("root: metrics\nstate_dir: state\n"
                      f"layout: {{ranks: {RANKS}, rank_listen_base: '127.0.0.1:{FIRST_RANK_PORT}'}}\n")
    command = [sys.executable, str(Path(__file__).with_name("demo_service.py")), str(root), str(RANKS)]
    # Leaving this block closes the service's standard input, which ends it.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as service:
        assert service.stdout is not None
        lines = [service.stdout.readline().split() for _ in range(RANKS + 1)]
        if lines[-1] != ["ready"]:
            return 1
        with subprocess.Popen([exporter, "--config.file", str(config)]) as daemon:
            for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(stop, lambda number, frame: daemon.terminate())
            while daemon.poll() is None and not is_serving(root):
                time.sleep(0.05)
            if daemon.poll() is None:
                print_tour(exporter, root, engine=lines[1][2])
            return daemon.wait()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="multiproc-demo-") as temporary:
        sys.exit(run(sys.argv[1], Path(temporary)))
