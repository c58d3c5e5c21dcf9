"""A table to print or publish."""

from collections.abc import Callable
from dataclasses import replace
from os import PathLike

import pandas as pd

from svymi.reporting import formats, office, workbook
from svymi.reporting.grid import Grid


class Table(Grid):
    """A table to print or publish. Labels from the data stay text in every format.

    It comes from methods such as `PooledResult.to_table` and `ImputedSurvey.table_one`. It prints
    as text, and shows as HTML in a notebook.

    Examples:
        >>> import svymi
        >>> table = svymi.simulated.survey().mean("age").to_table()
        >>> table.title, table.headers
        ('Mean of age', ['', 'n', 'Estimate', 'SE', '95% CI'])
    """

    def titled(self, title: str) -> "Table":
        """The table under another title.

        Args:
            title: The new title.

        Returns:
            A new table.

        Examples:
            >>> import svymi
            >>> svymi.simulated.survey().mean("age").to_table().titled("Table 2. Age").title
            'Table 2. Age'
        """
        return replace(self, title=title)

    def with_note(self, note: str) -> "Table":
        """The table with one more footnote.

        Args:
            note: Its text.

        Returns:
            A new table.

        Examples:
            >>> import svymi
            >>> table = svymi.simulated.survey().mean("age").to_table()
            >>> table.with_note("Source: simulated.").notes[-1]
            'Source: simulated.'
        """
        return replace(self, notes=(*self.notes, note))

    def to_frame(self) -> pd.DataFrame:
        """The values behind the table.

        Returns:
            A frame of the unrounded values, including any that the table withholds.

        Examples:
            >>> import svymi
            >>> list(svymi.simulated.survey().mean("age").to_table().to_frame().index)
            ['age']
        """
        return self.numbers.copy()

    def to_text(self) -> str:
        """The table as plain text.

        Returns:
            Lines that fit 100 columns if the cells allow.

        Examples:
            >>> import svymi
            >>> svymi.simulated.survey().mean("age").to_table().to_text().splitlines()[0]
            'Mean of age'
        """
        return self._written(formats.as_text)

    as_text = to_text

    def to_markdown(self) -> str:
        """The table as Markdown.

        Returns:
            The title in bold, a pipe table, and the footnotes.

        Examples:
            >>> import svymi
            >>> svymi.simulated.survey().mean("age").to_table().to_markdown().splitlines()[0]
            '**Mean of age**'
        """
        return self._written(formats.as_markdown)

    def to_html(self) -> str:
        """The table as HTML.

        Returns:
            A `div` with the table and its footnotes.

        Examples:
            >>> import svymi
            >>> "<caption>Mean of age" in svymi.simulated.survey().mean("age").to_table().to_html()
            True
        """
        return self._written(formats.as_html)

    def to_latex(self) -> str:
        r"""The table as LaTeX.

        Returns:
            A `table` environment, which needs the booktabs package.

        Examples:
            >>> import svymi
            >>> print(svymi.simulated.survey().mean("age").to_table().to_latex().splitlines()[0])
            \begin{table}
        """
        return self._written(formats.as_latex)

    def to_csv(self, path: str | PathLike[str] | None = None) -> str | None:
        """The table as CSV, with a column for each number and the footnotes in the last rows.

        A label that a spreadsheet would take for a formula gets an apostrophe before it.

        Args:
            path: The file to write.

        Returns:
            The text, if there is no `path`.

        Examples:
            >>> import svymi
            >>> svymi.simulated.survey().mean("age").to_table().to_csv().splitlines()[0]
            ',n,Estimate,SE,95% CI low,95% CI high'
        """
        rows = [row for grid in (self, *self.continued) for row in formats.as_csv_rows(grid)]
        return pd.DataFrame(rows).to_csv(path, index=False, header=False)

    def to_docx(self, path: str | PathLike[str]) -> None:
        """Write the table to a Word document.

        `svymi.to_docx` writes several, with figures and text.

        Args:
            path: The file to write.

        Raises:
            SvymiError: If the `word` extra is not installed.

        Examples:
            >>> import pathlib, tempfile, svymi
            >>> table = svymi.simulated.survey().mean("age").to_table()
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     table.to_docx(pathlib.Path(folder, "age.docx"))
        """
        office.to_docx(path, [self])

    def to_excel(self, path: str | PathLike[str]) -> None:
        """Write the table to an Excel workbook, in which numbers are numbers and labels are text.

        Args:
            path: The file to write.

        Raises:
            SvymiError: If the `excel` extra is not installed.

        Examples:
            >>> import pathlib, tempfile, svymi
            >>> table = svymi.simulated.survey().mean("age").to_table()
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     table.to_excel(pathlib.Path(folder, "age.xlsx"))
        """
        workbook.to_excel([self, *self.continued], path)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()

    def _written(self, write: Callable[[Grid], str]) -> str:
        return "\n\n".join(map(write, (self, *self.continued)))


class Shown:
    """An object that prints, and shows in a notebook, as its table."""

    def to_table(self) -> Table:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.to_table().to_text()

    def _repr_html_(self) -> str:
        return self.to_table().to_html()
