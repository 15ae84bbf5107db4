"""A real kube-apiserver on loopback, with no node to run anything."""

import http.client
import json
import secrets
import ssl

from .host import free_ports, tool, wait_for


class ApiServer:
    def __init__(self, spawn, folder, certificate):
        self.port, self.token = free_ports(3), secrets.token_hex()
        self.tls = ssl.create_default_context(cafile=certificate)
        clients, peers = (f"http://127.0.0.1:{self.port + offset}" for offset in (1, 2))
        key = certificate.with_suffix(".key")
        (folder / "tokens").write_text(f"{self.token},admin,1,system:masters\n")
        with open(folder / "cluster.log", "w") as log:
            spawn(tool("etcd"), f"--data-dir={folder}/etcd", f"--listen-client-urls={clients}",
                  f"--advertise-client-urls={clients}", f"--listen-peer-urls={peers}", stderr=log)
            spawn(tool("kube-apiserver"), f"--etcd-servers={clients}", "--bind-address=127.0.0.1",
                  "--advertise-address=127.0.0.1", f"--secure-port={self.port}", "--endpoint-reconciler-type=none",
                  f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}",
                  f"--token-auth-file={folder}/tokens", "--service-cluster-ip-range=192.0.2.0/24",
                  "--service-account-issuer=tests", f"--service-account-key-file={certificate}",
                  f"--service-account-signing-key-file={key}", stderr=log)
        wait_for(self.is_ready, seconds=120)

    def is_ready(self):
        try:
            return self.send("GET", "/readyz")[0] == 200
        except OSError:
            return False

    def send(self, method, path, body=None):
        """The status, and any complaint or warning."""
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, timeout=60, context=self.tls)
        connection.request(method, path, body and json.dumps(body),
                           {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"})
        reply = connection.getresponse()
        return reply.status, reply.read().decode() if reply.status >= 400 else reply.getheader("Warning", "")

    def add_namespace(self, level):
        """It is named for the level of Pod Security that it enforces."""
        labels = {f"pod-security.kubernetes.io/{mode}": level for mode in ("enforce", "warn")}
        assert self.send("POST", "/api/v1/namespaces", {"metadata": {"name": level, "labels": labels}})[0] == 201
        account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}
        assert self.create(level, account)[0] == 201

    def create(self, namespace, item):
        group = "api/v1" if item["apiVersion"] == "v1" else f"apis/{item['apiVersion']}"
        path = f"/{group}/namespaces/{namespace}/{item['kind'].lower()}s"
        return self.send("POST", f"{path}?fieldValidation=Strict", item)
