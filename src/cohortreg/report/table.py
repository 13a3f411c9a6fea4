"""One table, as TSV, Markdown and LaTeX."""

import re
from dataclasses import dataclass
from pathlib import Path

from cohortreg.io.atomic import write_text
from cohortreg.io.tables import write_table

LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "]": "{]}"},
}


def _latex(text: str) -> str:
    return text.translate(str.maketrans(LATEX))


def _markdown(text: str) -> str:
    return re.sub(r"([\\|*_`<\[])", r"\\\1", text)


@dataclass(frozen=True)
class Table:
    """Rows by column. Numbers are rounded already; a cell that a row lacks is left blank."""

    caption: str
    rows: list[dict[str, object]]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.rows for column in row))

    def _lines(self) -> list[list[str]]:
        columns = self.columns
        return [columns, *([str(row.get(column, "")) for column in columns] for row in self.rows)]

    def markdown(self) -> str:
        header, *body = ("| " + " | ".join(map(_markdown, line)) + " |" for line in self._lines())
        rule = "|---" * len(self.columns) + "|"
        return "\n".join([_markdown(self.caption), "", header, rule, *body, ""])

    def latex(self) -> str:
        """Needs the booktabs package."""
        header, *body = (" & ".join(map(_latex, line)) + r" \\" for line in self._lines())
        opening = rf"\begin{{tabular}}{{l{'r' * (len(self.columns) - 1)}}}"
        tabular = [
            opening,
            r"\toprule",
            header,
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
        ]
        caption = rf"\caption{{{_latex(self.caption)}}}"
        return "\n".join([r"\begin{table}", r"\centering", caption, *tabular, r"\end{table}", ""])

    def write(self, stem: Path) -> None:
        write_table(Path(f"{stem}.tsv"), self.columns, self.rows)
        write_text(Path(f"{stem}.md"), self.markdown())
        write_text(Path(f"{stem}.tex"), self.latex())
