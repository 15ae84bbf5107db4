"""A process that uses prometheus_client as it is told to. Standard input is a socket to the test."""

import json
import os
import signal
import socket
import traceback

import prometheus_client
from prometheus_client import multiprocess

declared = {}


def use_id(writer_id):
    from prometheus_client import values

    values.ValueClass = values.MultiProcessValue(lambda: writer_id)


def use_directory(directory):
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = os.environ["prometheus_multiproc_dir"] = directory


def metric(kind, name, labels=(), help="Help", **options):
    labels = dict(labels)
    identity = json.dumps([kind, name, sorted(labels), help, options])
    if identity not in declared:
        declared[identity] = getattr(prometheus_client, kind)(name, help, sorted(labels), registry=None, **options)
    return declared[identity].labels(**labels) if labels else declared[identity]


def collect(*directories):
    class Directories:
        def collect(self):
            files = [os.path.join(d, name) for d in directories for name in os.listdir(d) if name.endswith(".db")]
            return multiprocess.MultiProcessCollector(None, directories[0]).merge(files)

    registry = prometheus_client.CollectorRegistry()
    registry.register(Directories())
    return prometheus_client.generate_latest(registry).decode()


def serve(link):
    link.send(b"hello")
    while True:
        message, descriptors, _, _ = socket.recv_fds(link, 1 << 17, 1)
        if not message:
            os._exit(0)
        if descriptors:
            if os.fork() == 0:
                link.close()
                serve(socket.socket(fileno=descriptors[0]))
            os.close(descriptors[0])
            continue
        scope = dict(globals(), result=None)
        try:
            exec(message.decode(), scope)
            reply = {"result": scope["result"]}
        except Exception:
            reply = {"error": traceback.format_exc()}
        link.sendall(json.dumps(reply).encode())


signal.signal(signal.SIGCHLD, signal.SIG_IGN)
serve(socket.socket(fileno=0))
