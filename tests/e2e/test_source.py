"""Rules about the shape of the source that the compiler does not hold us to."""

import collections
import re

import pytest
from harness.host import PROJECT

pytestmark = pytest.mark.plain_build
FILES = [path for top in ("src", "include/multiproc") for path in (PROJECT / top).glob("*/*")
         if path.suffix in (".h", ".cc")]


def test_a_module_includes_only_those_below_it():
    units = re.search(r"set\(units([^)]*)\)", (PROJECT / "src/CMakeLists.txt").read_text())[1]
    order = re.findall(r"\w+", units)
    assert set(order) == {path.parent.name for path in FILES}
    assert [(path.name, used) for path in FILES for used in re.findall(r'#include "multiproc/(\w+)/', path.read_text())
            if order.index(used) > order.index(path.parent.name)] == []


def test_no_two_types_share_a_name():
    definition = re.compile(r"^\s*(?:struct|class|enum class|enum) (?:\[\[\w+\]\] )?(?:\w+::)*([A-Z]\w*)(?: final)?"
                            r"\s*(?::[^:;{][^;{]*)?\{", re.M)
    places = collections.defaultdict(list)
    for path in FILES:
        text = path.read_text()
        aliases = re.findall(r"^\s*using ([A-Z]\w*) =", text, re.M) if path.suffix == ".h" else []
        for name in definition.findall(text) + aliases:
            places[name].append(f"{path.parent.name}/{path.name}")
    assert "Roster" in places
    assert {name: files for name, files in places.items() if len(files) > 1} == {}
