"""Reads the Python in the manual, today's and release 0.1.0's."""

import re
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[3]
FENCED = re.compile(r"^ *```python\b(?![^\n]*\bfragment\b)[^\n]*\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


def blocks_in(root, prefix):
    for page in [root / "README.md", *sorted(root.glob("docs/*.md"))]:
        markdown = page.read_text()
        for found in FENCED.finditer(markdown):
            line = markdown.count("\n", 0, found.start()) + 1
            yield f"{prefix}{page.relative_to(root)}:{line}", found[1]


def blocks():
    """The text of each block whose fence does not say `fragment`, by its page and line."""
    with tempfile.TemporaryDirectory() as released:
        subprocess.run([ROOT / "scripts/released-files", released], check=True)
        return dict([*blocks_in(ROOT, ""), *blocks_in(Path(released), "0.1.0:")])
