"""HTTP as it really arrives. Whatever others do, a well-behaved scraper is served."""

import contextlib
import gzip
import resource
import signal
import socket
import struct
import time

import pytest
from harness import shards
from harness.exporter import Repeating, fetch, of_shards
from harness.exposition import parse
from harness.host import free_ports, hold_merge_thread, require_root, wait_for

pytestmark = pytest.mark.concurrent
GET = b"GET /metrics/ranks HTTP/1.1\r\nHost: x\r\n\r\n"


@pytest.fixture
def dial(cleanup):
    def connect(daemon, request=b"", small_window=False):
        client = cleanup.enter_context(socket.socket())
        client.settimeout(60)
        if small_window:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
        client.connect(("127.0.0.1", daemon.port))
        client.sendall(request)
        return client

    return connect


@pytest.fixture
def large(root):
    """Too much for the sockets' buffers: 8 MB."""
    shards.write(root / "counter_1.db", *(shards.counter("c", 1, {"n": f"{n:04000}"}) for n in range(2000)))


def read_all(client):
    received = b""
    with contextlib.suppress(ConnectionResetError):
        while chunk := client.recv(1 << 20):
            received += chunk
    return received


def send_queues(daemon):
    """Of its connections, closed ones too."""
    rows = [line.split() for line in daemon.proc("net/tcp").read_text().splitlines()[1:]]
    return [int(row[4].split(":")[0], 16) for row in rows if row[1].endswith(f":{daemon.port:04X}")]


def sockets(daemon):
    return sum(target.startswith("socket:") for target in daemon.descriptors().values())


def test_keep_alive_head_and_gzip(writer, serve):
    one = writer().count("c")
    connection = serve().connect()
    plain = fetch(connection, "/metrics/ranks")
    first_socket = connection.sock
    assert plain.headers["Content-Type"] == "text/plain; version=0.0.4; charset=utf-8"
    head = fetch(connection, "/metrics/ranks", "HEAD")
    assert (head.body, head.headers["Content-Length"]) == (b"", str(len(plain.body)))
    assert fetch(connection, "/metrics/ranks", Accept_Encoding="gzip;q=0").body == plain.body
    one.count("c")
    packed = fetch(connection, "/metrics/ranks", Accept_Encoding="br, gzip")
    assert packed.headers["Content-Encoding"] == "gzip"
    assert of_shards(parse(gzip.decompress(packed.body).decode())) == {"c_total": 2}
    assert connection.sock is first_socket
    connection.close()


def test_http_1_0_and_pipelining(writer, serve, dial):
    writer().count("c")
    daemon = serve()
    reply = read_all(dial(daemon, b"GET /metrics/ranks HTTP/1.0\r\n\r\n"))
    assert reply.startswith(b"HTTP/1.0 200") and b"\nc_total 1.0\n" in reply
    replies = read_all(dial(daemon, GET * 50 + b"GET /-/healthy HTTP/1.1\r\nConnection: close\r\n\r\n"))
    assert replies.count(b"c_total 1.0\n") == 50 and replies.endswith(b"Healthy\n")


def test_bad_requests_get_a_4xx(serve, dial):
    daemon = serve()
    for request, status in [
        (b"\x16\x03\x01\x02\x00\r\n\r\n", 400),
        (b"GET /metrics\r\n\r\n", 400),
        (b"GET /metrics HTTP/1.1\r\nno colon\r\n\r\n", 400),
        (b"GET /metrics?name[]=%zz HTTP/1.0\r\n\r\n", 400),
        (b"GET /" + b"a" * 100000 + b" HTTP/1.1\r\n\r\n", 431),
        (b"GET /metrics HTTP/1.1\r\n" + b"A: b\r\n" * 3000 + b"\r\n", 431),
        (b"POST /metrics HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n", 413),
        (b"POST /metrics HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nfffffff\r\n", 413),
        (b"DELETE /metrics HTTP/1.0\r\n\r\n", 405),
        (b"POST /-/reload HTTP/1.0\r\n\r\n", 403),
    ]:
        assert read_all(dial(daemon, request)).split()[1] == b"%d" % status, request[:60]
    assert daemon.scrape() == {}


def test_no_request_reaches_a_file(serve, root):
    shards.write(root / "counter_1.db", shards.counter("c", 1))
    daemon = serve()
    for path in ["/counter_1.db", f"{root}/counter_1.db", "/static/../config.yaml", "/static/%2e%2e/config.yaml",
                 "/metrics/rank/..", "/metrics/rank/-1", "/metrics/rank/99999999999999999999", "/static/"]:
        assert daemon.get(path).status == 404, path


def test_clients_that_stall_or_never_read_are_timed_out(serve, dial, large):
    daemon = serve(limits={"request_timeout": "1s"})
    idle = sockets(daemon)
    silent, stalled = dial(daemon), dial(daemon, GET[:20])
    deaf = dial(daemon, GET, small_window=True)
    assert len(daemon.scrape()) == 2000
    assert read_all(silent) == b"" and b" 408 " in read_all(stalled)
    wait_for(lambda: sockets(daemon) == idle)
    assert 0 < len(read_all(deaf)) < len(daemon.text())


def test_a_slow_reader_is_served_for_longer_than_the_timeout(serve, dial, large):
    daemon = serve(limits={"request_timeout": "500ms"})
    client, start = dial(daemon, GET.replace(b"1.1", b"1.0"), small_window=True), b""
    for _ in range(40):
        start += client.recv(2048)
        time.sleep(0.05)
    assert (start + read_all(client)).endswith(daemon.text().encode())


@pytest.mark.parametrize("limits, served", [({}, 20), ({"connections": 8}, 6)])
def test_new_replies_are_refused_and_none_under_way_is_cut_off(writer, serve, dial, large, limits, served):
    writer(0).count("small")
    daemon = serve(limits={"request_timeout": "5m"} | limits)
    whole, readers = daemon.text().encode(), []
    for _ in range(20):
        client = dial(daemon, GET.replace(b"1.1", b"1.0"))
        if client.recv(12, socket.MSG_WAITALL) == b"HTTP/1.0 200":
            readers.append(client)
        else:
            assert b"Retry-After: 1" in read_all(client)
    assert daemon.scrape("/metrics/rank/0") == {"small_total": 1} and daemon.get("/-/healthy").status == 200
    assert [read_all(client).endswith(whole) for client in readers] == [True] * served
    assert len(daemon.log("slow readers hold too many replies; new ones get 503")) == (served < 20)


def test_a_slow_reader_leaves_little_in_the_kernels_send_queue(serve, dial, large):
    daemon = serve(limits={"memory": "128MiB", "request_timeout": "5m"})
    whole = daemon.text().encode()
    slow = dial(daemon, GET.replace(b"1.1", b"1.0"))
    assert slow.recv(12, socket.MSG_WAITALL) == b"HTTP/1.0 200"
    # The slow one has had as many turns of the loop as it took to write this.
    assert daemon.text().encode() == whole
    assert 0 < max(send_queues(daemon)) < 256 << 10
    assert read_all(slow).endswith(whole)


def test_a_reply_that_is_given_up_leaves_nothing_in_the_kernel(serve, dial, large):
    daemon = serve(limits={"request_timeout": "1s"})
    assert dial(daemon, GET, small_window=True).recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 200"
    wait_for(lambda: sum(send_queues(daemon)) == 0)


def test_clients_that_hang_up_mid_reply(serve, dial, large):
    daemon = serve()
    idle = sockets(daemon)
    for turn in range(20):
        client = dial(daemon, GET, small_window=True)
        client.recv(100 * (turn % 2))
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.close()
    assert len(daemon.scrape()) == 2000
    wait_for(lambda: sockets(daemon) == idle)


@pytest.mark.parametrize("limits, most", [({"connections": 10}, 10), ({"memory": "8MiB"}, 16)])
@pytest.mark.parametrize("request_part", [b"", GET[:20], GET])
def test_more_connections_than_the_limit(writer, serve, dial, request_part, limits, most):
    writer().count("c")
    daemon = serve(limits=limits)
    idle = sockets(daemon)
    for _ in range(8):
        for _ in range(5):
            dial(daemon, request_part)
        assert daemon.scrape() == {"c_total": 1}
    assert sockets(daemon) <= idle + most


def test_connections_leave_descriptors_for_shards(writer, serve, dial):
    daemon = serve(prefix=["prlimit", "--nofile=64"])
    for _ in range(200):
        dial(daemon)
    for _ in range(100):
        writer().count("c")
    assert daemon.scrape() == {"c_total": 100}


@pytest.mark.plain_build
def test_with_no_descriptors_left_a_scrape_is_right_or_fails(writer, serve, dial):
    writer(0).count("c")
    daemon = serve()
    connection = daemon.connect()
    assert fetch(connection, "/metrics").status == 200
    soft, hard = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (3, hard))
    writer(0).count("c")
    response = fetch(connection, "/metrics/combined")
    assert response.status == 503 and b"Too many open files" in response.body
    waiting = dial(daemon, GET.replace(b"1.1", b"1.0"))
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (soft, hard))
    assert b'c_total{dp="0"} 2.0\n' in read_all(waiting)
    connection.close()


def test_health_does_not_wait_on_a_merge(writer, serve, dial):
    require_root()
    writer().count("c")
    daemon = serve()
    daemon.scrape()
    holder = writer()
    holder.run(hold_merge_thread(daemon.pid))
    waiting = dial(daemon, GET.replace(b"1.1", b"1.0"))
    assert daemon.get("/-/healthy").status == daemon.get("/-/ready").status == 200
    holder.kill()
    assert b"c_total 1.0\n" in read_all(waiting)


def test_a_stuck_merge_fails_the_health_check_and_does_not_outlast_sigterm(writer, serve):
    require_root()
    daemon = serve(prefix=["env", "WATCHDOG_USEC=1000000"])
    daemon.scrape()
    holder = writer()
    holder.run(hold_merge_thread(daemon.pid))
    wait_for(lambda: daemon.get("/-/healthy").status == 503)
    holder.kill()
    wait_for(lambda: daemon.get("/-/healthy").status == 200)

    holder = writer()
    holder.run(hold_merge_thread(daemon.pid))
    daemon.signal(signal.SIGTERM)
    wait_for(lambda: "past its deadline" in daemon.log_path.read_text())
    holder.kill()
    daemon.expected_status = 1
    assert daemon.process.wait(30) == 1


def test_scrapers_that_share_merges_each_see_their_own_write(writer, serve):
    idle = [(writer(), f"c{number}", [0]) for number in range(12)]
    daemon = serve()

    def write_then_scrape():
        one, name, total = taken = idle.pop()
        one.count(name)
        total[0] += 1
        assert daemon.scrape()[f"{name}_total"] == total[0]
        idle.append(taken)

    with Repeating(write_then_scrape, threads=12) as scraping:
        scraping.wait_rounds(600)


def test_sigterm_lets_a_reply_finish_and_frees_the_port(serve, dial, large):
    address = f"127.0.0.1:{free_ports()}"
    daemon = serve(listen=address)
    whole = daemon.text().encode()
    dial(daemon)
    client = dial(daemon, GET)
    client.recv(1)
    daemon.signal(signal.SIGTERM)
    assert read_all(client).endswith(whole)
    client.close()
    assert daemon.process.wait(30) == 0
    successor = serve(listen=address)
    # The scrape also waits out its first reading, which under a sanitizer can outlast the deadline for stopping.
    assert successor.get("/-/healthy").status == 200 and successor.get("/metrics").status == 200
