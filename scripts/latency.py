"""Check the latency that a run reports against a local server whose delay is known. Run it on a quiet machine.

scripts/run scripts/latency.py DIR

The server is slow at first and turns every third request away, and the run limits its own rate. None of that may count.
"""

import itertools
import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import asr_sr_bench as asb

DELAY, COLD_START, TOLERANCE, CLIPS = 0.25, 1.5, 0.1, 12
_requests = itertools.count(1)


class Server(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        number = next(_requests)
        time.sleep(COLD_START if number == 1 else DELAY)
        body = json.dumps({"text": "hello"}).encode()
        self.send_response(200 if number % 3 else 429)
        self.send_header("Retry-After", "0.5")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with ThreadingHTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        endpoint = {"url": f"http://127.0.0.1:{server.server_port}/v1", "name": "stub", "per_minute": 90}
        quiet = {"save_report": False, "wandb": {"mode": "disabled"}}
        run = asb.evaluate("endpoint", sys.argv[1], model={"endpoint": endpoint}, attacks="none", limit=CLIPS, **quiet)
        server.shutdown()
    row = run.results[0].row
    print(f"The server takes {DELAY:.3f} s. {row['timed_n']} clips were timed.")
    errors = {column: row[column] / DELAY - 1 for column in ("latency_p50", "latency_p95")}
    for column, error in errors.items():
        print(f"{column:<14}{row[column]:>7.3f} s{error:>+8.1%}")
    if max(map(abs, errors.values())) > TOLERANCE:
        sys.exit(f"That is off by more than {TOLERANCE:.0%}.")


if __name__ == "__main__":
    main()
