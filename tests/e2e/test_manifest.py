"""The Kubernetes manifest: its paths, users and probes on a plain directory, and what a real API server says of it."""

import subprocess

import pytest
import yaml
from harness.exporter import dump
from harness.host import PROJECT, as_user, require_root, shell, tool, wait_for
from harness.kubernetes import ApiServer


def manifest():
    return list(yaml.safe_load_all((PROJECT / "config/kubernetes/sidecar.yaml").read_text()))


def pod_of(deployment):
    return deployment["spec"]["template"]["spec"]


def test_the_launcher_can_make_siblings_that_the_exporter_sees(writer, folder, public_program):
    pod = pod_of(manifest()[0])
    [prepare, exporter], [server] = pod["initContainers"], pod["containers"]
    assert exporter["restartPolicy"] == "Always"
    [mount] = {mount["mountPath"] for one in (prepare, server, exporter) for mount in one["volumeMounts"]
               if mount["name"] == "metrics"}
    user = as_user(pod["securityContext"]["runAsUser"])
    # Here `folder` stands for the container's /, where the user cannot write; the volume is as the kubelet makes it.
    volume = folder / mount.lstrip("/")
    shell("install", "-d", "-m", "2777", "-g", pod["securityContext"]["fsGroup"], volume)

    def inside(words):
        return [f"{folder}{word}" if word.startswith(mount) else word for word in words]

    shell(*user, *inside(prepare["command"]))
    [directory] = inside(entry["value"] for entry in server["env"] if entry["name"] == "PROMETHEUS_MULTIPROC_DIR")
    launcher, engine = writer(prefix=user), writer(prefix=user)
    launcher.run(f"use_directory({directory!r}); os.makedirs({directory!r} + '_dp0')")
    launcher.count("c", 0)
    engine.run(f"use_directory({directory!r} + '_dp0')")
    engine.count("c", 2)
    assert f"{directory}_dp0".startswith(f"{volume}/")
    assert dump(inside(exporter["args"])[1], prefix=user, program=public_program) == {'c_total{dp="0"}': 2}


def test_the_probes(writer, serve):
    deployment, _, config = manifest()
    pod = pod_of(deployment)
    [_, exporter], [server] = pod["initContainers"], pod["containers"]
    daemon = serve(**yaml.safe_load(config["data"]["config.yaml"]), health={"stall_after": "300ms"})
    liveness = [word.replace("10190", str(daemon.port)) for word in server["livenessProbe"]["exec"]["command"]]
    tool("curl")

    def passes(container, probe):
        return daemon.get(container[probe]["httpGet"]["path"]).status == 200

    def is_live():
        return subprocess.run(liveness).returncode == 0

    assert passes(exporter, "startupProbe")
    engine = writer(prefix=[])
    assert not passes(server, "startupProbe")
    engine.engine()
    assert passes(server, "startupProbe") and passes(server, "readinessProbe") and is_live()
    engine.engine(num_requests_running=1)
    wait_for(lambda: not is_live())
    assert not passes(server, "readinessProbe") and passes(exporter, "livenessProbe")
    daemon.stop()
    assert is_live()


@pytest.mark.parametrize("of_server, of_exporter, is_seen", [
    ("-all", "-all", True), ("-all,+chown", "-all,+chown", True), ("-all,+chown", "-all", False)])
def test_as_root_the_exporter_needs_every_capability_of_the_server(writer, serve, of_server, of_exporter, is_seen):
    require_root()
    engine = writer(prefix=["setpriv", f"--bounding-set={of_server}"]).engine()
    daemon = serve(prefix=["setpriv", f"--bounding-set={of_exporter}"], process_metrics="application")
    if is_seen:
        engine.fork()
        engine.kill()
        wait_for(lambda: daemon.health() == "down")
    else:
        assert "capabilities" in wait_for(lambda: daemon.findings().get("processes_unseen"))["remedy"]


@pytest.mark.release
def test_an_api_server_admits_it_as_restricted_and_as_root_under_baseline(spawn, folder, certify):
    cluster = ApiServer(spawn, folder, certify("cluster"))
    deployment, _, config = manifest()
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "server-"}, "spec": pod_of(deployment)}
    for level in "restricted", "baseline":
        cluster.add_namespace(level)
    for item in deployment, config, pod:
        assert cluster.create("restricted", item) == (201, "")

    # As docs/deployment.md has it.
    pod["spec"]["securityContext"] |= {"runAsUser": 0, "runAsGroup": 0, "runAsNonRoot": False}
    status, complaint = cluster.create("restricted", pod)
    assert status == 403 and "runAsNonRoot" in complaint
    assert cluster.create("baseline", pod) == (201, "")
