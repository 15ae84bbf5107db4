"""Roots that come from an image, roots in another mount namespace, and changes that raise no event."""

import ctypes
import json
import mmap
import os
import re
from pathlib import Path

import pytest
from harness import shards
from harness.exporter import dump, output
from harness.host import ON_OVERLAY_TOO, require_root, tool, wait_for

PIDFD_GETFD = 438


@pytest.mark.parametrize("place", ["metrics", "metrics/dp0", "metrics_dp0"])
@pytest.mark.parametrize("compaction", [False, True])
def test_workers_are_seen_in_a_directory_from_the_image(writer, serve, layers, mount_layers, place, compaction):
    (layers / "lower" / place).mkdir(exist_ok=True)
    top = mount_layers()
    daemon = serve(root=str(top / "metrics"), compaction={"enabled": compaction, "interval": "50ms"})
    assert daemon.combined() == {}
    for turn in range(1, 4):
        one = writer(top / place).count("c", 5)
        assert daemon.combined() == {"c_total": 5 * turn}
        if compaction:
            one.kill()
            wait_for(lambda: daemon.own("compacted_shards_total") == turn)
            assert daemon.combined() == {"c_total": 5 * turn}
    assert "watch_degraded" not in daemon.findings()


@pytest.mark.parametrize("liveness", ["auto", "none"])
def test_a_shard_from_the_image_that_a_writer_takes_up(writer, serve, layers, mount_layers, liveness):
    writer(layers / "lower/metrics", id=7).count("c", 1).kill()
    top = mount_layers()
    daemon = serve(root=str(top / "metrics"), liveness=liveness)
    assert daemon.scrape() == {"c_total": 1}
    heir = writer(top / "metrics", id=7)
    for total in (3, 5):
        heir.count("c", 2)
        assert daemon.scrape() == {"c_total": total}
    daemon.expect_findings()


def test_a_shard_that_comes_without_an_event_is_found_and_reported(writer, serve, layers, mount_layers):
    top = mount_layers()
    writer(top / "new", id="a").count("c", 1).kill()
    writer(top / "new").count("c", 0)
    daemon = serve(root=str(top / "new"))
    assert daemon.scrape() == {"c_total": 1}
    shards.next_file_time()
    shards.write(layers / "upper/new/counter_b.db", shards.counter("c", 2))
    assert daemon.scrape() == {"c_total": 3}
    daemon.expect_findings("watch_degraded")
    assert "without an event" in daemon.findings()["watch_degraded"]["seen"]
    # This changes no name, so only a reader that has stopped trusting events can see it.
    shards.write(layers / "upper/new/counter_a.db", shards.counter("c", 5))
    assert daemon.scrape() == {"c_total": 7}


@pytest.mark.parametrize("name", ["runs/new/dp1", "runs/new_dp1"])
def test_a_rank_that_comes_without_an_event_is_found_and_reported(writer, serve, layers, mount_layers, name):
    top = mount_layers()
    writer(top / "runs/new/dp0").count("c", 1)
    daemon = serve(root=str(top / "runs/new"))
    assert daemon.combined() == {"c_total": 1}
    shards.next_file_time()
    shards.write(layers / "upper" / name / "counter_1.db", shards.counter("c", 2))
    assert daemon.combined() == {"c_total": 3}
    daemon.expect_findings("watch_degraded", "rank_down")
    assert daemon.findings()["watch_degraded"]["subject"] == str(top / name)


def test_a_watch_that_the_kernel_removes(writer, serve, root):
    require_root()
    doomed = writer().count("c", 1).set("g", 1)
    daemon = serve()
    assert daemon.scrape() == {"c_total": 1, "g": 1}
    [number] = [number for number, target in daemon.descriptors().items() if target.endswith(":inotify")]
    watch = re.search(rf"wd:(\w+) ino:{root.stat().st_ino:x} ", daemon.proc(f"fdinfo/{number}").read_text())[1]
    libc, process = ctypes.CDLL(None), os.pidfd_open(daemon.pid)
    inotify = libc.syscall(PIDFD_GETFD, process, int(number), 0)
    assert libc.inotify_rm_watch(inotify, int(watch, 16)) == 0
    os.close(inotify)
    os.close(process)
    doomed.kill()
    writer().count("c", 2)
    assert daemon.scrape() == {"c_total": 3}
    daemon.expect_findings("watch_degraded")


def test_compact_through_proc_pid_root(writer, root, folder):
    require_root()
    inside = writer(prefix=["unshare", "--mount", "sh", "-c", f'mount -t tmpfs tmpfs {folder} && exec "$@"', "sh"])
    top = Path(f"/proc/{inside.pid}/root{folder}")
    for place in ("metrics", "metrics/dp0", "metrics_dp1", "outside"):
        shards.write(top / place / "counter_1.db", shards.counter("c", 1))
    (top / "metrics/dp2").symlink_to("../outside")
    text = output("compact", top / "metrics")
    assert "Folded 3 shards" in text and "1 shard: behind a link" in text
    assert os.listdir(top / "outside") == ["counter_1.db"] and not os.listdir(root)
    assert dump(top / "metrics", "--view", "combined") == {"c_total": 4}


@pytest.mark.parametrize("place", ["metrics", "metrics_dp0"])
def test_a_mounted_root_with_only_a_launcher_is_a_finding(small_disk, writer, serve, folder, place):
    writer().set("fastdeploy:max_batch_size", 0)
    daemon = serve()
    daemon.expect_findings("engine_unseen")
    assert "mount the root's parent" in daemon.findings()["engine_unseen"]["remedy"]
    writer(folder / place).engine()
    daemon.expect_findings()


@ON_OVERLAY_TOO
@pytest.mark.parametrize("id", [None, "web"])
def test_a_writer_that_closes_its_descriptors_loses_no_write(writer, serve, root, id):
    one = writer(id=id).count("c", 5).set("g", 3)
    one.run("""
for name in os.listdir('/proc/self/fd'):
    if os.path.realpath(f'/proc/self/fd/{name}').endswith('.db'):
        os.close(int(name))""")
    writer().count("c", 100).kill()
    daemon = serve()
    assert "Folded 1 shard " in output("compact", root)
    one.count("c", 10)
    assert dump(root)["c_total"] == 115
    if id is None:
        assert daemon.scrape() == {"c_total": 115, "g": 3}
        one.kill()
        wait_for(lambda: daemon.scrape() == {"c_total": 115})


def test_a_scrape_allocates_nothing_on_tmpfs(small_disk, serve, root):
    with open(root / "counter_web.db", "w+b") as file:
        file.truncate(65536)
        daemon = serve()
        assert daemon.scrape() == daemon.scrape() == {} and os.fstat(file.fileno()).st_blocks == 0
        with mmap.mmap(file.fileno(), 0) as mapping:
            mapping.write(shards.shard(shards.counter("c", 1)))
        assert daemon.scrape() == {"c_total": 1}


@pytest.mark.plain_build
def test_without_leases_in_the_kernel_no_permission_is_blamed(writer, root, folder):
    """As under gVisor: F_SETLEASE gives EINVAL, and /proc does not show the host."""
    require_root()
    writer().count("c").kill()
    sandbox = ["unshare", "--pid", "--fork", "--mount-proc", tool("strace"), "-o", folder / "trace",
               "-e", "inject=fcntl:error=EINVAL"]
    [finding] = json.loads(output("doctor", "--json", root, prefix=sandbox))["findings"]
    assert finding["code"] == "liveness_unknown" and "has no leases" in finding["seen"]
    explained = output("explain", "c", root, prefix=sandbox)
    assert "has no leases" in explained and "CAP_LEASE" not in explained and "permission" not in explained
