"""Fails if sibling modules of a Rust crate import each other, directly or through other siblings.

Usage: cycles.py SRC_DIR...

A module counts together with everything inside it. A module may use its own ancestors and descendants, but a name that
an ancestor only re-exports counts as an import of the module that defines it. Unit tests are left out.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

Segments = tuple[str, ...]
# For each module and each sibling that it imports, where it does so.
Graph = dict[Segments, dict[Segments, list[str]]]

COMMENT_OR_LITERAL = re.compile(
    r"""//[^\n]* | /\*.*?\*/ | \b[bc]?r(\#*)".*?"\1 | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])'""", re.DOTALL | re.VERBOSE
)
SYNTAX = re.compile(
    r"""(?P<test>\#\[cfg\((?:all\()?test\b[^]]*]\s*(?:\#\[[^]]*]\s*)*)?(?:pub(?:\(\w+\))?\s+)?
        \b(?:mod\s+(?P<module>\w+)\s*(?P<end>[{;]) | use\s+(?P<tree>[^;<]+);)
      | \b(?:struct|enum|trait|type|fn|const(?!\s+fn)|static)\s+(?P<item>\w+)
      | \b(?P<path>\w+(?:::\w+)+)
      | (?P<brace>[{}])""",
    re.VERBOSE,
)


@dataclass
class Module:
    items: set[str] = field(default_factory=set)
    imports: dict[str, Segments] = field(default_factory=dict)
    globs: list[Segments] = field(default_factory=list)
    # Every path that the module mentions, with its file and line.
    mentions: list[tuple[Segments, str]] = field(default_factory=list)


def flatten(tree: str) -> Iterator[tuple[Segments, str]]:
    """Yields each path of a `use` tree such as `crate::{a, b::C as D}`, with the name that it binds."""
    prefixes: list[Segments] = [()]
    for text, delimiter in re.findall(r"([^{},]*)([{},]|$)", tree):
        words, *alias = re.split(r"\sas\s", text)
        path = prefixes[-1] + tuple(word for word in re.findall(r"\w+|\*", words) if word != "self")
        if delimiter == "{":
            prefixes.append(path)
        elif text.strip():
            yield path, alias[0].strip() if alias else path[-1]
        if delimiter == "}":
            prefixes.pop()


class Crate:
    def __init__(self, source: Path) -> None:
        self.modules: dict[Segments, Module] = defaultdict(Module)
        self.tests: set[Segments] = set()
        for file in sorted(source.rglob("*.rs")):
            name = file.relative_to(source).with_suffix("").parts
            self.read(file, name[:-1] if name in [("lib",), ("main",)] or name[-1] == "mod" else name)

    def read(self, file: Path, name: Segments) -> None:
        code = COMMENT_OR_LITERAL.sub(lambda found: " " + "\n" * found[0].count("\n"), file.read_text("utf-8"))
        scopes = [name]  # For each open brace, the module that it is in.
        for found in SYNTAX.finditer(code):
            module = self.modules[scopes[-1]]
            line = code.count("\n", 0, found.start()) + 1
            if found["module"]:
                child = (*scopes[-1], found["module"])
                self.modules.setdefault(child, Module())
                if found["test"]:
                    self.tests.add(child)
                if found["end"] == "{":
                    scopes.append(child)
            elif found["tree"] and not found["test"]:
                for path, bound in flatten(found["tree"]):
                    module.mentions.append((path, f"{file}:{line}"))
                    if bound == "*":
                        module.globs.append(path[:-1])
                    else:
                        module.imports[bound] = path
            elif found["item"]:
                module.items.add(found["item"])
            elif found["path"]:
                module.mentions.append((tuple(found["path"].split("::")), f"{file}:{line}"))
            elif found["brace"] == "{":
                scopes.append(scopes[-1])
            elif found["brace"] == "}":
                scopes.pop()

    def follow(self, name: Segments, path: Segments, seen: tuple[Segments, ...] = ()) -> list[Segments]:
        """The modules that `path` leads through from module `name`, following re-exports."""
        if not path or (*name, path[0]) in seen:
            return []
        first, rest = path[0], path[1:]
        step = {"crate": (), "super": name[:-1], "self": name}.get(first, (*name, first))
        if step in self.modules:
            return [step, *self.follow(step, rest, seen)]
        module, seen = self.modules[name], (*seen, step)
        if first in module.imports:
            return self.follow(name, module.imports[first] + rest, seen)
        for glob in module.globs:
            for source in self.follow(name, glob, seen)[-1:]:
                if first in self.modules[source].items or first in self.modules[source].imports:
                    return [source, *self.follow(source, path, seen)]
        return []

    def graph(self) -> Graph:
        graph: Graph = defaultdict(lambda: defaultdict(list))
        for name, module in self.modules.items():
            if any(name[: len(test)] == test for test in self.tests):
                continue
            for path, place in module.mentions:
                for importer, imported in {pair for to in self.follow(name, path) if (pair := siblings(name, to))}:
                    graph[importer][imported].append(f"{place}: {'::'.join(path)}")
        return graph


def siblings(left: Segments, right: Segments) -> tuple[Segments, Segments] | None:
    """The two sibling modules that hold these two, unless one of them holds the other."""
    for depth, (one, other) in enumerate(zip(left, right, strict=False), 1):
        if one != other:
            return left[:depth], right[:depth]
    return None


def cycles(source: Path) -> Iterator[str]:
    """Describes each cycle. The least used link of one is dropped before looking for the next."""
    graph = Crate(source).graph()
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return
        except CycleError as error:
            cycle: list[Segments] = error.args[1][::-1]
        lines = [f"{source}: {' -> '.join('::'.join(name) for name in cycle)}"]
        for importer, imported in pairwise(cycle):
            places = graph[importer][imported]
            lines += [f"    {place}" for place in places[:3]]
            if len(places) > 3:
                lines.append(f"    and {len(places) - 3} more from {importer[-1]} to {imported[-1]}")
        yield "\n".join(lines)
        importer, imported = min(pairwise(cycle), key=lambda link: len(graph[link[0]][link[1]]))
        del graph[importer][imported]


if __name__ == "__main__":
    found = [cycle for source in sys.argv[1:] for cycle in cycles(Path(source))]
    sys.exit("\n".join([*found, f"error: {len(found)} import cycles"]) if found else 0)
