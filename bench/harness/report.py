"""Figures, and the Markdown table."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """For example `Row("/v1/check, server CPU", "µs", 9.5, "nginx", 10.0)`."""

    work: str
    unit: str
    ours: float
    peer: str = ""
    theirs: float | None = None

    def ratio(self) -> float:
        """Not a number if either figure is a difference that noise has swamped."""
        return self.ours / self.theirs if self.theirs and self.theirs > 0 and self.ours >= 0 else math.nan

    def cells(self) -> list[str]:
        theirs = "" if self.theirs is None else self._amount(self.theirs)
        ratio = "" if math.isnan(self.ratio()) else f"{rounded(self.ratio())}x"
        return [self.work, self._amount(self.ours), self.peer, theirs, ratio]

    def _amount(self, figure: float) -> str:
        return f"{rounded(figure)} {self.unit}".strip()


ROW_HEAD = [["Work", "Weirgate", "Beside", "Its figure", "Ratio"], ["---", "--:", "---", "--:", "--:"]]


def rounded(figure: float) -> str:
    return f"{figure:,.0f}" if abs(figure) >= 100 else f"{figure:.3g}"


def markdown(lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
