"""poller.py PORT PATH: a router. It asks every 50 ms until standard input closes, then prints each wait in seconds."""

import select
import sys

from rig import Client

client = Client(int(sys.argv[1]))
client.get(sys.argv[2])
print("ready", flush=True)
waits = [client.time(sys.argv[2])]
while not select.select([sys.stdin], [], [], max(0, 0.05 - waits[-1]))[0]:
    waits.append(client.time(sys.argv[2]))
print(*waits)
