"""A reload applies all of a good file and none of a bad one, and fails no scrape."""

import socket

import pytest
from harness.exporter import Repeating, command
from harness.host import free_ports

pytestmark = pytest.mark.concurrent


def test_layout_rules_and_listeners_change_under_constant_scraping(writer, serve, configure):
    for rank in range(2):
        writer(rank).count("c", 0.1).set("g", rank + 1)
    writer(0).count("c", 0.2).kill()
    main, extra, base = [f"127.0.0.1:{free_ports(2)}" for _ in range(3)]
    daemon = serve(listen=None, web={"listen": [main]})
    total = daemon.combined()["c_total"]

    def check():
        assert daemon.combined()["c_total"] == total

    with Repeating(check, threads=2):
        for _ in range(10):
            configure(web={"listen": [main, extra]}, layout={"ranks": 2, "label": "r", "rank_listen_base": base},
                      rules=[{"match": "g", "across_ranks": "max"}], liveness="none", limits={"series": 999})
            assert daemon.reload()
            assert daemon.scrape(port=int(extra.split(":")[1]))['g{r="1"}'] == daemon.combined()["g"] == 2
            assert daemon.scrape("/metrics", port=daemon.rank_port(1))["g"] == 2
            configure(web={"listen": [main]})
            assert daemon.reload() and daemon.combined()["g"] == 3
            with pytest.raises(ConnectionRefusedError):
                daemon.get("/metrics", port=daemon.rank_port(1))


def test_a_bad_file_or_a_taken_port_keeps_the_old_configuration(writer, serve, configure):
    writer().count("c")
    daemon = serve("--web.enable-lifecycle", labels={"v": "old"})
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = {"ranks": 1, "rank_listen_base": f"127.0.0.1:{taken.getsockname()[1]}"}
        for bad, words in [({"lables": {}}, "lables"), ({"layout": port}, "already in use")]:
            configure(labels={"v": "new"}, **bad)
            response = daemon.get("/-/reload", "POST")
            assert response.status == 500 and words in response.body.decode()
            assert words in daemon.log("reload failed; keeping the old configuration")[-1]["error"]
            assert daemon.own("config_last_reload_successful") == 0
            assert daemon.scrape() == {'c_total{v="old"}': 1}
    configure(labels={"v": "new"})
    assert daemon.get("/-/reload").status == 405 and daemon.get("/-/reload", "PUT").status == 200
    assert daemon.scrape() == {'c_total{v="new"}': 1} and daemon.own("config_last_reload_successful") == 1


def test_another_root(writer, serve, configure, folder):
    writer().count("old")
    writer(folder / "other").count("new")
    daemon = serve()
    assert daemon.scrape() == {"old_total": 1}
    configure(root="other")
    assert daemon.reload() and daemon.scrape() == {"new_total": 1}


def test_the_command_waits_for_the_outcome(writer, serve, configure):
    writer().count("c")
    daemon = serve()
    for key, status in [("labels", 0), ("lables", 2)]:
        configure(**{key: {"v": key}})
        assert command("reload", daemon.pid).returncode == status
        assert daemon.scrape() == {'c_total{v="labels"}': 1}


def test_the_command_does_no_harm_to_another_process(writer):
    other = writer()
    done = command("reload", "--timeout=1", other.pid)
    assert done.returncode == 1 and "did not answer" in done.stderr
    other.count("c").kill()
    done = command("reload", 4194305)
    assert done.returncode == 1 and "No such process" in done.stderr
