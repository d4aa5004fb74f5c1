"""Hold `fitsmith serve` under a load of single-row requests, and watch its memory. Needs wrk."""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import fitsmith as fs

ROWS = 1000
SCRIPT = """
local requests, turn = {}, 0
function init(arguments)
  local headers = {["Content-Type"] = "application/json"}
  for line in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, headers, line)
  end
end
function request()
  turn = turn % #requests + 1
  return requests[turn]
end
"""


def hold(url: str, server: psutil.Process, folder: Path, arguments: argparse.Namespace) -> None:
    command = ["wrk", "--latency", "-t1", f"-c{arguments.connections}", f"-d{arguments.seconds}s"]
    memory = []
    with subprocess.Popen([*command, "-s", folder / "post.lua", url, "--", folder / "rows"]) as wrk:
        while wrk.poll() is None:
            time.sleep(arguments.seconds / 12)
            memory.append(server.memory_info().rss / 1e6)
    print("The server's memory in MB:", *(f"{each:.1f}" for each in memory))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("table", type=Path, help="its first rows are sent in turn")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--connections", type=int, default=32)
    arguments = parser.parse_args()
    command = [sys.executable, "-m", "fitsmith", "serve", arguments.model, "--port", "0"]
    with (
        tempfile.TemporaryDirectory() as name,
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server,
    ):
        try:
            folder, rows = Path(name), fs.read_table(arguments.table).head(ROWS)
            rows.to_json(folder / "rows", orient="records", lines=True, date_format="iso")
            (folder / "post.lua").write_text(SCRIPT)
            if not (url := re.search(r"http://\S+", line := server.stderr.readline())):
                sys.exit(line)
            hold(url[0], psutil.Process(server.pid), folder, arguments)
        finally:
            server.terminate()
            print(server.stderr.read(), end="")


if __name__ == "__main__":
    main()
