"""--web.config.file: TLS, client certificates, passwords and headers."""

import http.client
import socket
import ssl

import pytest
import yaml
from harness.credentials import basic, trusting, users
from harness.exporter import Repeating, command
from harness.host import shell, tool
from harness.servers import Prometheus, job

ROUTES = ["/", "/metrics", "/metrics/ranks", "/metrics/combined", "/metrics/rank/0", "/-/metrics", "/-/healthy",
          "/-/ready", "/-/reload", "/sd", "/api/status", "/api/history", "/api/families",
          "/api/explain?metric=c", "/static/page.js", "/unknown"]
RANK_PORT = {"ranks": 1, "rank_listen_base": "127.0.0.1:0"}
TLS = {"cert_file": "server.crt", "key_file": "server.key"}
VERIFIED = TLS | {"client_auth_type": "RequireAndVerifyClientCert", "client_ca_file": "ca.crt"}
STRICT = VERIFIED | {"client_allowed_sans": ["prom"]}
REFUSED = (OSError, http.client.HTTPException)


@pytest.fixture
def web(folder):
    def write(**settings):
        (folder / "web.yaml").write_text(yaml.safe_dump(settings))
        return f"--web.config.file={folder}/web.yaml"

    return write


@pytest.mark.concurrent
def test_nothing_is_served_without_credentials(writer, serve, web):
    writer(0).count("c")
    daemon = serve(web(basic_auth_users=users(prom="sécret:1")), "--web.enable-lifecycle", layout=RANK_PORT)
    good = basic("prom", "sécret:1")
    for port in (None, daemon.rank_port(0)):
        assert daemon.get("/metrics", port=port, Authorization=good).status == 200
        for wrong in ["", basic("prom", "x"), basic("prom", ""), basic("prom", "sécret:1\0x"),
                      basic("other", "sécret:1"), "Basic !!!", good.replace("Basic", "Bearer")]:
            for route in ROUTES:
                response = daemon.get(route, "POST" if "reload" in route else "GET", port, Authorization=wrong)
                assert (response.status, response.body) == (401, b"Unauthorized\n"), (wrong, route)
    assert response.headers["WWW-Authenticate"].startswith("Basic") and not daemon.log("configuration reloaded")


def test_top_takes_a_password_and_checks_the_certificate(writer, serve, web, certify):
    writer(0).engine(num_requests_running=0)
    authority = {"SSL_CERT_FILE": str(certify("server"))}
    daemon = serve(web(basic_auth_users=users(prom="hunter@2"), tls_server_config=TLS))
    for password, env, words in [("hunter%402", authority, "Rank 0 is healthy"), ("hunter3", authority, "401"),
                                 ("hunter%402", {}, "certificate")]:
        done = command("top", "--once", f"https://prom:{password}@127.0.0.1:{daemon.port}", env=env)
        text = done.stdout + done.stderr
        assert words in text and "hunter" not in text and (done.returncode == 0) == ("healthy" in words)


def test_a_changed_password_applies_at_once(serve, web):
    daemon = serve(web(basic_auth_users=users(prom="old")))
    assert daemon.get("/metrics", Authorization=basic("prom", "old")).status == 200
    web(basic_auth_users=users(prom="new", second="x"))
    assert [daemon.get("/metrics", Authorization=basic("prom", word)).status for word in ("old", "new")] == [401, 200]
    web()
    assert daemon.get("/metrics").status == 401
    assert daemon.reload() and daemon.get("/metrics").status == 200


@pytest.mark.concurrent
def test_wrong_passwords_cannot_starve_a_good_scraper(serve, web, cleanup):
    """Checking the guesses takes minutes, and the scrapers are served before a tenth are answered."""
    daemon = serve(web(basic_auth_users=users(cost=12, known="a", newcomer="b")))
    assert daemon.get("/metrics", Authorization=basic("known", "a")).status == 200
    guessers = []
    for number in range(400):
        guesser = cleanup.enter_context(socket.create_connection(("127.0.0.1", daemon.port), None, ("127.0.0.2", 0)))
        guesser.sendall(f"GET / HTTP/1.1\r\nAuthorization: {basic('known', number)}\r\n\r\n".encode())
        guesser.setblocking(False)
        guessers.append(guesser)
    for _ in range(20):
        assert daemon.get("/metrics", Authorization=basic("known", "a")).status == 200
    assert daemon.get("/metrics", Authorization=basic("newcomer", "b")).status == 200
    for guesser in guessers[40:]:
        with pytest.raises(BlockingIOError):
            guesser.recv(1)


@pytest.mark.concurrent
def test_tls_headers_and_a_renewed_certificate(writer, serve, web, certify):
    writer(0).count("c")
    old = trusting(certify("server"))
    headers = {"X-Frame-Options": "deny", "Strict-Transport-Security": "max-age=60"}
    daemon = serve(web(tls_server_config=TLS, http_server_config={"headers": headers}), layout=RANK_PORT)
    for port in (None, daemon.rank_port(0)):
        with pytest.raises(REFUSED):
            daemon.get("/metrics", port=port)
    daemon.tls = old
    assert daemon.scrape("/metrics", port=daemon.rank_port(0)) == {"c_total": 1}
    assert headers.items() <= dict(daemon.get("/unknown").headers).items()
    assert '"__scheme__":"https"' in daemon.text("/sd")

    daemon.tls = ssl._create_unverified_context()
    with Repeating(daemon.scrape):
        renewed = certify("server")
    daemon.tls = trusting(renewed)
    assert daemon.combined() == {"c_total": 1}
    daemon.tls = old
    with pytest.raises(ssl.SSLCertVerificationError):
        daemon.get("/metrics")


@pytest.fixture
def admits(certify):
    """Whether the daemon serves a client that has this certificate."""
    server = certify("server")

    def ask(daemon, own):
        daemon.tls = trusting(server, own)
        try:
            return daemon.get("/metrics").status == 200
        except REFUSED:
            return False

    return ask


@pytest.fixture
def clients(certify, folder):
    """`ca.crt` vouches for the first two. The third has the first one's name."""
    good, unlisted = certify("good", "DNS:prom"), certify("unlisted", "DNS:other")
    (folder / "ca.crt").write_text(good.read_text() + unlisted.read_text())
    return [good, unlisted, certify("stranger", "DNS:prom"), None]


@pytest.mark.parametrize("settings, admitted", [
    (STRICT, 1),
    (STRICT | {"client_auth_type": "RequireAnyClientCert"}, 1),
    (STRICT | {"client_auth_type": "RequireClientCert"}, 1),
    (STRICT | {"client_allowed_sans": []}, 0),
    (VERIFIED, 2),
    (TLS | {"client_auth_type": "RequireClientCert"}, 3),
    (TLS | {"client_auth_type": "", "client_ca_file": ""}, 4),
])
def test_client_certificates(serve, web, admits, clients, settings, admitted):
    daemon = serve(web(tls_server_config=settings))
    assert [admits(daemon, own) for own in clients] == [True] * admitted + [False] * (4 - admitted)


@pytest.mark.parametrize("looser, newcomer", [
    (VERIFIED, 1),
    (STRICT | {"client_allowed_sans": ["prom", "other"]}, 1),
    (STRICT | {"client_ca_file": "wider.crt"}, 2),
    (TLS | {"client_auth_type": "RequireAnyClientCert"}, 2),
    (VERIFIED | {"client_auth_type": "VerifyClientCertIfGiven"}, 3),
    (TLS, 3),
])
def test_only_a_reload_admits_more_clients(serve, web, admits, clients, folder, looser, newcomer):
    (folder / "wider.crt").write_text((folder / "ca.crt").read_text() + clients[2].read_text())
    daemon = serve(web(tls_server_config=STRICT))
    web(tls_server_config=looser)
    assert [admits(daemon, own) for own in clients] == [True, False, False, False]
    assert len(daemon.log("loosening the web configuration takes a reload")) == 1
    assert daemon.reload() and admits(daemon, clients[newcomer])


def test_a_client_is_revoked_at_once_even_beside_a_loosening(serve, web, admits, clients):
    daemon = serve(web(tls_server_config=STRICT))
    web(tls_server_config=STRICT | {"client_allowed_sans": ["other"]})
    assert not any(admits(daemon, own) for own in clients)


def test_a_section_that_only_tunes_tls_leaves_it_off_as_promtool_allows(serve, web, folder):
    daemon = serve(web(tls_server_config={"min_version": "TLS13"}))
    shell(tool("promtool"), "check", "web-config", folder / "web.yaml")
    assert daemon.get("/metrics").status == 200 and daemon.log("TLS is off, as tls_server_config names no certificate")


def test_versions_and_ciphers(serve, web, certify):
    context = trusting(certify("server"))
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    daemon = serve(web(tls_server_config=TLS | {"cipher_suites": ["TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"]}))
    with context.wrap_socket(socket.create_connection(("127.0.0.1", daemon.port)), server_hostname="127.0.0.1") as tls:
        assert tls.cipher()[0] == "ECDHE-ECDSA-AES128-GCM-SHA256"
    web(tls_server_config=TLS | {"min_version": "TLS13"})
    daemon.tls = context
    with pytest.raises(REFUSED):
        daemon.get("/metrics")


def test_insecure_rank_ports_serve_only_their_rank(writer, serve, web, certify):
    writer(0).count("c")
    certify("server")
    flag = web(tls_server_config=TLS, basic_auth_users=users(prom="x"))
    daemon = serve(flag, "--web.enable-lifecycle", layout=RANK_PORT | {"rank_listen_insecure": True})
    served = [route for route in ROUTES if daemon.get(route, port=daemon.rank_port(0)).status != 404]
    assert served == ["/metrics", "/metrics/rank/0"]
    assert daemon.scrape("/metrics", port=daemon.rank_port(0)) == {"c_total": 1}


@pytest.mark.parametrize("settings, words", [
    ({"rate_limit": {"burst": 1}}, "not implemented"),
    ({"http_server_config": {"http2": True}}, "not implemented"),
    ({"basic_auth_user": {}}, 'did you mean "basic_auth_users"'),
    ({"basic_auth_users": {"prom": "plain"}}, "not a bcrypt hash"),
    ({"http_server_config": {"headers": {"X-XSS-Protection": "1\r\nEvil: x"}}}, "one line"),
    ({"tls_server_config": {"cert_file": "server.crt"}}, "key_file"),
    ({"tls_server_config": TLS | {"key_file": "other.key"}}, "key"),
    ({"tls_server_config": TLS | {"client_ca_file": "other.crt"}}, "no effect"),
    ({"tls_server_config": TLS | {"cipher_suites": ["TLS_BOGUS"]}}, "TLS_BOGUS"),
    ({"tls_server_config": TLS | {"cipher_suites": ["TLS_ECDHE_RSA_WITH_NULL_SHA"]}}, "does not encrypt"),
    ({"tls_server_config": STRICT | {"client_ca_file": "other.key"}}, "bad client CA"),
    ({"tls_server_config": STRICT | {"client_auth_type": "RequireAnyClientCert", "client_ca_file": ""}}, "anyone can"),
])
def test_what_is_not_implemented_or_not_safe_is_refused(root, web, certify, settings, words):
    certify("server")
    certify("other")
    done = command(root, web(**settings), "--web.listen-address=127.0.0.1:0", timeout=60)
    assert done.returncode == 2 and "web.yaml:" in done.stderr and words in done.stderr


def test_prometheus_scrapes_through_all_of_it(writer, serve, web, certify, spawn, folder):
    writer().count("c", 3)
    server, client = certify("server"), certify("client")
    tls = TLS | {"client_auth_type": "RequireAndVerifyClientCert", "client_ca_file": "client.crt"}
    daemon = serve(web(tls_server_config=tls, basic_auth_users=users(prom="x")))
    secure = job("secure", f"127.0.0.1:{daemon.port}", scheme="https", basic_auth={"username": "prom", "password": "x"},
                 tls_config={"ca_file": str(server), "cert_file": str(client), "key_file": f"{folder}/client.key"})
    Prometheus(spawn, folder).start(scrape_configs=[secure]).expect("c_total", "job", {"secure": 3})


def test_compare_checks_the_certificate_of_its_source(writer, serve, web, certify, root):
    writer().count("c")
    trusted = {"SSL_CERT_FILE": str(certify("server"))}
    port = serve(web(tls_server_config=TLS)).port
    assert command("compare", f"https://127.0.0.1:{port}/metrics/ranks", root, env=trusted).returncode == 0
    for host, env in [("127.0.0.1", {}), ("localhost", trusted)]:
        assert "certificate verify failed" in command("compare", f"https://{host}:{port}/metrics", root, env=env).stderr
