"""Servers without a model, run inside a writer. Each writes the shards, keeps the processes and gives the HTTP answers
that matter to health, as the real one's source does. Engines are forks, which the API reaches over a socket."""

import ctypes
import http.server
import itertools
import json
import mmap
import os
import select
import signal
import socket
import ssl
import threading
import time

WORKING, HUNG, SPINNING, PREFILLING = range(4)
SLOTS = 8


def retitle(title):
    start, end = map(int, open("/proc/self/stat").read().rsplit(")", 1)[1].split()[45:47])
    ctypes.memset(start, 0, end - start)
    ctypes.memmove(start, title.encode(), len(title))
    ctypes.CDLL(None).prctl(15, title.encode())


def fork(title, work):
    """The child ends with its parent."""
    told, tell = os.pipe()
    if pid := os.fork():
        os.close(tell)
        os.read(told, 1)
        os.close(told)
        return pid
    try:
        ctypes.CDLL(None).prctl(1, signal.SIGKILL)
        retitle(title)
        os.close(tell)
        work()
    finally:
        os._exit(1)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server.owner
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if "multiproc-exporter" in self.headers.get("User-Agent", ""):
            server.asked.append({"method": self.command, "path": self.path, "body": body.decode(), "time": time.time(),
                                 "headers": dict(self.headers)})
        if self.path in server.mischief:
            return self.misbehave(server.mischief[self.path])
        is_guarded = server.key and self.path.startswith(server.GUARDED)
        if is_guarded and self.headers["Authorization"] != f"Bearer {server.key}":
            return self.reply(401, {})
        self.reply(*(server.complete(self, json.loads(body)) if self.command == "POST" else server.answer(self.path)))

    do_POST = do_GET

    def reply(self, status, content=None):
        body = b"" if content is None else json.dumps(content, separators=(",", ":")).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def has_left(self):
        return bool(select.select([self.connection], [], [], 0)[0])

    def misbehave(self, how):
        """An answer as it is to go on the wire, or else "hang" or "flood"."""
        if how == "hang":
            select.select([self.connection], [], [])
            return
        self.wfile.write(("HTTP/1.1 200 OK\r\n\r\n" if how == "flood" else how).encode())
        while how == "flood":
            self.wfile.write(b"x" * 65536)

    def log_message(self, *_):
        pass


class Server:
    GUARDED = "/v1"
    REPORTS_TO_API = False

    def __init__(self, metric, port, ranks=1, key=None, old=False):
        self.metric, self.port, self.ranks, self.key, self.old = metric, port, ranks, key, old
        self.modes = mmap.mmap(-1, ranks)
        self.links, self.engines, self.workers = [], [], []
        self.asked, self.mischief, self.finished, self.serials = [], {}, {}, itertools.count()
        self.paused, self.removed = None, set()

    def load(self):
        for rank in range(self.ranks):
            ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            self.links.append(ours)
            self.engines.append(fork(self.title(rank), lambda: self.run_engine(rank, theirs)))
            theirs.close()
            ours.recv(16)
        self.workers = [fork(title, signal.pause) for title in self.WORKERS]
        self.declare()
        for rank in range(self.ranks):
            threading.Thread(target=self.hear_engine, args=(rank,), daemon=True).start()
        return self.engines, self.workers

    def open(self, certificate=None):
        listener = http.server.ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        listener.owner, listener.handle_error = self, lambda *_: None
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.replace(".crt", ".key"))
            listener.socket = context.wrap_socket(listener.socket, server_side=True)
        threading.Thread(target=listener.serve_forever, daemon=True).start()

    def tell(self, rank, *message):
        self.links[rank].send(json.dumps(message).encode())

    def set_mode(self, mode, rank=0):
        self.modes[rank] = mode

    def run_engine(self, rank, link):
        def report(*numbers):
            link.send(json.dumps(["report", *numbers]).encode()) if self.REPORTS_TO_API else self.report(rank, *numbers)

        self.start_engine(rank)
        link.send(b"up")
        requests, stuck = {}, 0
        while True:
            select.select([link], [], [], 0.02 if requests else None)
            while self.modes[rank] == HUNG:
                time.sleep(0.02)
            kind, *message = json.loads(link.recv(4096)) if select.select([link], [], [], 0)[0] else ["step"]
            if kind == "stale":
                report(message[0], 0, 0, 0)
                continue
            if kind == "add":
                requests[message[0]] = message[1]
            elif kind == "abort":
                requests.pop(message[0], None)
            elif kind == "defer":
                stuck = message[0]
            running = [] if self.modes[rank] == SPINNING else list(requests)[:SLOTS]
            advancing = [] if self.modes[rank] == PREFILLING else running
            for serial in advancing:
                requests[serial] -= 1
            done = [serial for serial in advancing if not requests[serial]]
            report(len(running) - len(done), len(requests) - len(running), len(advancing), stuck)
            for serial in done:
                del requests[serial]
                link.send(json.dumps(["done", serial]).encode())

    def hear_engine(self, rank):
        while data := self.links[rank].recv(4096):
            kind, *message = json.loads(data)
            self.report(rank, *message) if kind == "report" else self.finished.pop(message[0], threading.Event()).set()

    def generate(self, client, rank, tokens):
        """Whether the client stayed to the end."""
        serial = next(self.serials)
        self.finished[serial] = finished = threading.Event()
        self.tell(rank, "add", serial, tokens)
        while not finished.wait(0.02):
            if client.has_left():
                self.tell(rank, "abort", serial)
                return False
        return True

    def has_lost_a_process(self, pids):
        return not all(os.path.exists(f"/proc/{pid}") for pid in pids)

    def gauge(self, name, mode="mostrecent", **labels):
        return self.metric("Gauge", f"{self.PREFIX}:{name}", labels, multiprocess_mode=mode)

    def counter(self, name, **labels):
        return self.metric("Counter", f"{self.PREFIX}:{name}", labels)


class FastDeploy(Server):
    """One rank. Its engine sets the marker before the model loads."""

    PREFIX, WORKERS = "fastdeploy", ["python /site/fastdeploy/worker/worker_process.py --devices 0"]

    def title(self, rank):
        return "engine"

    def start_engine(self, rank):
        for name, value in {"max_batch_size": SLOTS, "max_gpu_block_num": 100, "available_gpu_block_num": 100}.items():
            self.gauge(name, "livesum").set(value)

    def declare(self):
        self.gauge("max_batch_size", "livesum")
        self.limits = self.metric("Histogram", "fastdeploy:request_params_max_tokens", buckets=[1, 2, 5])

    def report(self, rank, running, waiting, tokens, stuck):
        for name, value in {"num_requests_running": running, "batch_size": running, "num_requests_waiting": waiting,
                            "available_batch_size": SLOTS - running, "available_gpu_block_num": 100 - running}.items():
            self.gauge(name, "livesum").set(value)
        self.counter("generation_tokens").inc(tokens + (self.modes[rank] == PREFILLING))

    def answer(self, path):
        if path == "/v1/is_paused":
            return 200, {"status": "success", "result": {"is_paused": self.paused == "pause"}}
        if path not in ("/health", "/v1/models"):
            return 404, {"detail": "Not Found"}
        if path == "/health" and (self.has_lost_a_process(self.workers) or self.paused == "long sleep"):
            return 404, "Worker Service Not Healthy"
        return (304 if self.paused in ("sleep", "long sleep") else 200), None

    def complete(self, client, request):
        self.counter("prompt_tokens").inc(9)
        self.limits.observe(min(request["max_tokens"], 1 if request["prompt"] == "too long" else 99))
        if request["prompt"] == "too long":
            return 500, {}
        if not self.paused:
            self.generate(client, 0, request["max_tokens"])
        return 200, {}

    def pause(self, how):
        self.paused = how


class Vllm(Server):
    """Its engines write no shard. An `old` one takes no notice of the header that picks an engine."""

    PREFIX, WORKERS, REPORTS_TO_API = "vllm", ["VLLM::Worker_TP0"], True

    def title(self, rank):
        return f"VLLM::EngineCore_DP{rank}" if self.ranks > 1 else "VLLM::EngineCore"

    def start_engine(self, rank):
        pass

    def declare(self):
        for rank in range(self.ranks):
            self.report(rank, 0, 0, 0, 0)
        self.pause(None)

    def report(self, rank, running, waiting, tokens, stuck):
        labels = {"engine": rank, "model_name": "m"}
        self.gauge("num_requests_waiting_by_reason", reason="deferred", **labels).set(stuck)
        self.gauge("num_requests_waiting", **labels).set(waiting + stuck)
        self.gauge("kv_cache_usage_perc", **labels).set(running / 100)
        self.gauge("num_requests_running", **labels).set(running)
        self.counter("generation_tokens", **labels).inc(tokens)

    def answer(self, path):
        if self.has_lost_a_process([pid for pid in self.engines if pid not in self.removed] + self.workers):
            return 503, None
        answers = {"/health": None, "/is_sleeping": {"is_sleeping": self.paused == "sleep"}}
        if not self.old:
            answers["/is_paused"] = {"is_paused": self.paused == "pause"}
        return (200, answers[path]) if path in answers else (404, {"detail": "Not Found"})

    def complete(self, client, request):
        rank = 0 if self.old else int(client.headers.get("X-data-parallel-rank", 0))
        status = 400 if request["prompt"] == "too long" else 200
        if status == 200 and self.generate(client, rank, request["max_tokens"]):
            self.counter("request_success", engine=rank, model_name="m", finished_reason="length").inc()
        self.count_ended(status)
        return status, {}

    def count_ended(self, status=200, count=1):
        labels = {"method": "POST", "handler": "/v1/completions", "status": f"{status // 100}xx"}
        self.metric("Counter", "http_requests", labels).inc(count)

    def pause(self, how):
        self.paused = how
        for rank in range(self.ranks):
            self.modes[rank] = HUNG if how else WORKING
            self.gauge("engine_sleep_state", engine=rank, model_name="m", sleep_state="awake").set(how != "sleep")

    def scale_down(self):
        self.removed.add(self.engines[-1])
        os.kill(self.engines[-1], signal.SIGKILL)


class Sglang(Server):
    """An `old` one has no marker, no count of tokens as they are made, and no HTTP metrics."""

    PREFIX, WORKERS, GUARDED = "sglang", ["sglang::detokenizer"], ("/v1", "/generate")

    def title(self, rank):
        return f"sglang::scheduler_DP{rank}"

    def labels(self, rank):
        return {"model_name": "m", "tp_rank": 0} | ({"dp_rank": rank} if self.ranks > 1 else {})

    def start_engine(self, rank):
        if self.old:
            self.report(rank, 0, 0, 0, 0)
        else:
            self.gauge("max_total_num_tokens", **self.labels(rank)).set(100)

    def declare(self):
        self.counter("prompt_tokens" if self.old else "process_cpu_seconds")

    def report(self, rank, running, waiting, tokens, stuck):
        for name, value in {"num_running_reqs": running, "num_queue_reqs": waiting, "token_usage": running / 100,
                            "num_prefill_bootstrap_queue_reqs": stuck, "gen_throughput": tokens}.items():
            self.gauge(name, **self.labels(rank)).set(value)
        if not self.old and (tokens or self.modes[rank] == PREFILLING):
            self.counter("realtime_tokens", mode="decode", **self.labels(rank)).inc(tokens or 512)

    def answer(self, path):
        return (200, {}) if path == "/v1/models" else (404, {})

    def complete(self, client, request):
        active = self.gauge("http_requests_active", "livesum", endpoint="/generate") if not self.old else None
        self.count_call("/generate")
        if request["input_ids"] == "too long":
            self.counter("http_responses", endpoint="/generate", status_code=400).inc()
            return 400, {}
        active and active.inc()
        if self.generate(client, request.get("routed_dp_rank") or 0, request["sampling_params"]["max_new_tokens"]):
            self.metric("Histogram", "sglang:time_to_first_token_seconds").observe(0.1)
        active and active.dec()
        return 200, {}

    def count_call(self, endpoint):
        if not self.old:
            self.counter("http_requests", endpoint=endpoint).inc()

    def pause(self, how):
        routes = {"pause": ("/pause_generation", "/continue_generation"),
                  "sleep": ("/release_memory_occupation", "/resume_memory_occupation")}
        self.count_call(routes[how][0] if how else routes[self.paused][1])
        self.paused = how
        self.modes[:] = bytes([HUNG if how else WORKING] * self.ranks)
