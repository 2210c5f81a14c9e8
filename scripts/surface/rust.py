"""Lists a crate's public items, one declaration a line, from the folder that rustdoc wrote."""

import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

DECLARATION = re.compile(r'<pre class="rust item-decl">(.*?)</pre>', re.DOTALL)
HEADER = re.compile(r'<h([34]) class="code-header">(.*?)</h[34]>', re.DOTALL)
# These follow from other crates, or cannot be named on stable Rust.
FOREIGN = re.compile(r'<h2 id="deref-methods.*?(?=<h2 id="trait-impl)|<h2 id="blanket-impl.*', re.DOTALL)
UNSTABLE = re.compile(r"\bFreeze for|\bStructuralPartialEq for")


def plain(markup: str) -> str:
    markup = re.sub(r"<summary.*?</summary>", "", markup, flags=re.DOTALL).replace("<div", " <div").replace("</div>", " ")
    return html.unescape(re.sub(r"<[^>]*>", "", markup)).replace("ⓘ", "")


def one_line(text: str) -> str:
    return " ".join(text.split())


def describe(page: str) -> Iterator[str]:
    for declaration in DECLARATION.findall(page):
        yield from map(one_line, plain(declaration).splitlines())
    in_trait = False
    for level, markup in HEADER.findall(FOREIGN.sub("", page)):
        header = one_line(plain(markup))
        if level == "3":
            in_trait = " for " in header
        # Variants have headers too, which repeat the declaration.
        if level == "3" and not re.match(r"(unsafe )?impl\b", header):
            continue
        # A trait fixes its own methods, but not its associated types.
        if not UNSTABLE.search(header) and (level == "3" or not in_trait or header.startswith("type ")):
            yield header


def main(folder: Path) -> None:
    index = (folder / "all.html").read_text().partition('id="main-content"')[2]
    for link, name in sorted(re.findall(r'<li><a href="([^"]+)">([^<]+)</a>', index), key=lambda item: item[1]):
        for line in filter(None, describe((folder / link).read_text())):
            print(f"{name}: {line}")


main(Path(sys.argv[1]))
