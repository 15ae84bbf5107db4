"""What `scripts/package` builds, and Debian roots to put it in."""

import functools
import re
from pathlib import Path

from .host import PROJECT, require_root, shell, tool

VERSION = re.search(r"multiproc-exporter VERSION (\S+)", (PROJECT / "CMakeLists.txt").read_text())[1]


@functools.cache
def package(*arguments, checkout=PROJECT):
    return Path(shell(checkout / "scripts/package", *arguments).rstrip("\n"))


def unpack_tarball(target, *architecture):
    target.mkdir(exist_ok=True)
    shell("tar", "-xf", package("tarball", *architecture), "-C", target, "--strip-components=1")
    return target


def make_debian_root(top, release, *packages):
    """Only the essential packages and those named, from the mirror that this machine uses."""
    require_root()
    mirrors = shell("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian")
    shell("unshare", "--mount", tool("mmdebstrap"), "--variant=essential", f"--include={','.join(packages)}",
          "--aptopt=APT::Sandbox::User root", release, top, f"deb {mirrors.split()[0]} {release} main")
    return top
