"""A strict reader of the text formats, which shares no code with the program or the client."""

import re

NAME = r"[a-zA-Z_:][a-zA-Z0-9_:]*"
LABEL = re.compile(r'([a-zA-Z_][a-zA-Z0-9_]*)="((?:[^"\\\n]|\\[\\"n])*)"')
SAMPLE = re.compile(rf"({NAME})(?:\{{((?:{LABEL.pattern},?)+)\}})? (?P<value>\S+)")
SUFFIXES = {"counter": ("", "_total"), "gauge": ("",), "summary": ("_count", "_sum"),
            "histogram": ("_bucket", "_count", "_sum")}


def parse(text):
    """From `name{label="value"}`, with its labels sorted, to the value. Fails on any series seen twice."""
    assert text == "" or text.endswith("\n")
    series, identities, families, allowed = {}, set(), set(), ()
    for line in text.split("\n")[:-1]:
        if line.startswith("# TYPE "):
            _, _, family, kind = line.split(" ")
            assert family not in families, line
            families.add(family)
            allowed = [family + suffix for suffix in SUFFIXES[kind]]
        elif not line.startswith("# HELP ") and line != "# EOF":
            sample = SAMPLE.fullmatch(line)
            assert sample and sample[1] in allowed, line
            labels = sorted(LABEL.findall(sample[2] or ""))
            assert len(dict(labels)) == len(labels), line
            identity = (sample[1], *(label for label in labels if label[1]))
            assert identity not in identities, line
            identities.add(identity)
            spelled = ",".join(f'{name}="{value}"' for name, value in labels)
            series[sample[1] + (f"{{{spelled}}}" if labels else "")] = float(sample["value"])
    return series


def named(series, name):
    """The series of one sample name."""
    return {key: value for key, value in series.items() if key.partition("{")[0] == name}


def labels_of(series):
    return dict(LABEL.findall(series))


def values(series, name, **labels):
    """Of the series that have that sample name and these labels. A label that is absent is empty."""
    return [value for key, value in named(series, name).items()
            if all(labels_of(key).get(label, "") == wanted for label, wanted in labels.items())]
