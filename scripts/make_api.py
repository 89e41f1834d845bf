#!/usr/bin/env python3
"""Writes docs/api.md from the public headers."""

import argparse
import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs/api.md"

# A header that is not listed comes under "More".
TOPICS = {
    "Basics": "base error types tensor memory",
    "Gradients": "tape autograd step",
    "Operations": "create arithmetic activation reduce shape index linear conv pool resize norm "
    "attention recurrent loss",
    "Models": "module layers models gpt",
    "Training": "optimizer schedule average fit metrics progress logger distributed",
    "Data": "data datasets augment formats hdf5",
    "Saving and exchanging": "checkpoint weights archive onnx export",
}

OPENING = """# API reference

Every public function, with its header's comment. `<reel/reel.h>` includes all the headers, which
also document each type's fields. Read [base.h](#baseh) first: its rules for handles and configs
hold everywhere. The [tutorial](tutorial.md) shows the calls at work.

`scripts/make_api.py` writes this page from the headers.
"""

COMMENT = r"(?:^//.*\n)+"
# Functions, and the macros that stand for them.
DECLARATION = r"^REEL_API [^;]*;.*\n|^#define reel_(?:.*\\\n)*.*\n"


def markdown(comment: str) -> str:
    """Indented lines are code, and the rest is plain text with code in backticks."""
    lines: list[str] = []
    for line in re.sub(r"(?m)^// ?", "", comment).splitlines():
        if line.startswith("    "):
            lines += ["", line] if lines and lines[-1][:1].strip() else [line]
        else:
            gap = [""] if line and lines and lines[-1].startswith("    ") else []
            lines += [*gap, re.sub(r"(`[^`]*`)|([*<\\]|^[-+#>]|\b_(?=\w))", escape, line)]
    return "\n".join(lines)


def escape(match: re.Match[str]) -> str:
    return match[1] or "\\" + match[2]


def prototypes(declarations: str) -> Iterator[str]:
    for declaration in re.findall(DECLARATION, declarations, re.MULTILINE):
        text = re.sub(r"REEL_API |REEL_MUST_CHECK | REEL_PRINTF\(.*?\)|\\\n", "", declaration)
        yield textwrap.fill(" ".join(text.split()), 100, subsequent_indent="    ")


def describe(header: Path) -> Iterator[str]:
    opening, body = header.read_text(encoding="utf-8").split("#ifndef", 1)
    yield f"### {header.name}"
    yield markdown(opening)
    types = re.findall(r"(?m)^(?:\} |typedef .*\} |typedef .*?\(\*)(reel_\w+)", body)
    listed = ": " + ", ".join(f"`{name}`" for name in types) if types else ""
    yield textwrap.fill(f"[`<reel/{header.name}>`](../include/reel/{header.name}){listed}", 100)
    pieces = rf"^// ---- (.*(?:\n//.*)*)\n|({COMMENT})?((?:{DECLARATION})+)"
    for section, comment, declarations in re.findall(pieces, body, re.MULTILINE):
        if section:
            yield f"**{markdown(section)}**"
            continue
        if comment:
            yield markdown(comment)
        yield "\n".join(["```c", *prototypes(declarations), "```"])


def page() -> str:
    headers = {path.stem: path for path in sorted((ROOT / "include/reel").glob("*.h"))}
    del headers["reel"]
    topics = {
        topic: [headers.pop(name) for name in names.split() if name in headers]
        for topic, names in TOPICS.items()
    }
    if headers:
        topics["More"] = list(headers.values())
    table, parts = ["| topic | headers |", "|---|---|"], []
    for topic, paths in topics.items():
        links = ", ".join(f"[{path.name}](#{path.stem}h)" for path in paths)
        table.append(f"| {topic} | {links} |")
        parts += [f"## {topic}", *(part for path in paths for part in describe(path))]
    return "\n\n".join([OPENING.strip(), "\n".join(table), *parts]) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only fail if the page is stale")
    text = page()
    if not parser.parse_args().check:
        PAGE.write_text(text, encoding="utf-8")
    elif PAGE.read_text(encoding="utf-8") != text:
        sys.exit("docs/api.md differs from the headers: run scripts/make_api.py")


if __name__ == "__main__":
    main()
