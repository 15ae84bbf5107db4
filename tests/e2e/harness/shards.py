"""Shards made by hand, for what no client would write."""

import json
import struct
import time

from .host import wait_for


def key(metric, sample=None, labels=None, help="Help"):
    return json.dumps([metric, sample or metric, labels or {}, help]).encode()


def counter(name, value, labels=None, help="Help"):
    return key(name, f"{name}_total", labels, help), value


def gauge(name, value, labels=None, help="Help"):
    return key(name, name, labels, help), value


def bucket(name, le, value):
    return key(name, f"{name}_bucket", {"le": le}), value


def entry(raw_key, value, timestamp=0):
    padding = b" " * (8 - (len(raw_key) + 4) % 8)
    return struct.pack("i", len(raw_key)) + raw_key + padding + struct.pack("dd", value, timestamp)


def shard(*entries):
    body = b"".join(entry(*fields) for fields in entries)
    return struct.pack("ii", 8 + len(body), 0) + body


def next_file_time():
    """File times are coarse. A file made after this call is newer than any made before it."""
    realtime_coarse = 5
    now = time.time_ns()
    wait_for(lambda: time.clock_gettime_ns(realtime_coarse) > now)


def write(path, *entries):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(shard(*entries))
    return path


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)
