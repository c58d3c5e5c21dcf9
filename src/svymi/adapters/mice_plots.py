"""statsmodels' plots of a chain, for columns of any kind."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.imputation.mice import MICEData

from svymi.adapters.chain import Chain
from svymi.data.frames import require_columns
from svymi.reporting.figures import plain

# statsmodels would evaluate a column's name as a formula, so its plots see these names instead.
KEYS = ("x", "y")


class ChainWithPlots(Chain):
    """The part of `SurveyMICEData` that plots. It shows only the modelled rows."""

    def plot_missing_pattern(self, *args: Any, **kwargs: Any) -> Any:
        """An image of which cells are imputed, for the columns of the model.

        Args:
            *args: As in `MICEData.plot_missing_pattern`, from `ax` on.
            **kwargs: The same, by name.

        Returns:
            The matplotlib figure.

        Examples:
            >>> import svymi
            >>> chain = svymi.SurveyMICEData(svymi.simulated.people(), svymi.simulated.DESIGN)
            >>> figure = chain.plot_missing_pattern(hide_complete_rows=True)
        """
        plan = self._sampler.plan
        missing = {plain(name): plan.missing[name] for name in self.specification.columns}
        frame = pd.DataFrame(0, range(len(plan.rows)), list(missing))
        view = SimpleNamespace(data=frame, ix_miss=missing)
        if len(missing) == 1 and not args:
            # statsmodels orders the columns by their covariances, of which one column has none.
            kwargs["column_order"] = "raw"
        return MICEData.plot_missing_pattern(view, *args, **kwargs)

    def plot_bivariate(self, col1_name: str, col2_name: str, *args: Any, **kwargs: Any) -> Any:
        """One column against another, coloured by which of the two values are imputed.

        Args:
            col1_name: The column on the horizontal axis.
            col2_name: The column on the vertical axis.
            *args: As in `MICEData.plot_bivariate`, from `lowess_args` on.
            **kwargs: The same, by name.

        Returns:
            The matplotlib figure.

        Raises:
            SvymiError: If a column is unknown.

        Examples:
            >>> import svymi
            >>> chain = svymi.SurveyMICEData(svymi.simulated.people(), svymi.simulated.DESIGN)
            >>> figure = chain.plot_bivariate("bmi", "diabetes", jitter=0.05)
        """
        names = [col1_name, col2_name]
        view, _ = self._view(names)
        return self._labelled(view.plot_bivariate(*KEYS, *args, **kwargs), names)

    def plot_imputed_hist(self, col_name: str, *args: Any, **kwargs: Any) -> Any:
        """Histograms of a column's imputed values, its observed ones and all of them.

        Args:
            col_name: The column.
            *args: As in `MICEData.plot_imputed_hist`, from `ax` on.
            **kwargs: The same, by name.

        Returns:
            The matplotlib figure.

        Raises:
            SvymiError: If the column is unknown.

        Examples:
            >>> import svymi
            >>> chain = svymi.SurveyMICEData(svymi.simulated.people(), svymi.simulated.DESIGN)
            >>> figure = chain.plot_imputed_hist("education")
        """
        view, _ = self._view([col_name])
        return self._labelled(view.plot_imputed_hist("x", *args, **kwargs), [col_name])

    def plot_fit_obs(self, col_name: str, *args: Any, **kwargs: Any) -> Any:
        """A column's fitted values against its observed and imputed ones.

        Args:
            col_name: The column.
            *args: As in `MICEData.plot_fit_obs`, from `lowess_args` on.
            **kwargs: The same, by name.

        Returns:
            The matplotlib figure.

        Raises:
            SvymiError: If the chain does not draw the column.

        Examples:
            >>> import svymi
            >>> chain = svymi.SurveyMICEData(svymi.simulated.people(), svymi.simulated.DESIGN)
            >>> figure = chain.plot_fit_obs("bmi")
        """
        self._require_fitted(col_name)
        view, rows = self._view([col_name])
        fitted = self._fitted_values(col_name)[rows]
        view.results["x"] = SimpleNamespace(predict=lambda exog: fitted)
        view.conditional_formula["x"] = "one ~ 1"
        return self._labelled(view.plot_fit_obs("x", *args, **kwargs), [col_name])

    def _view(self, names: Sequence[str]) -> tuple[MICEData, Any]:
        """A plain chain of numbers, which the plots may add jitter to, and its rows' positions."""
        require_columns(names, self.observed.columns)
        self._mirror.read_back(self._sampler)
        columns = dict(zip(KEYS, names, strict=False))
        values = pd.DataFrame({key: self._column(name).values for key, name in columns.items()})
        observed = values.assign(one=1.0)
        for key, name in columns.items():
            observed.loc[self._sampler.plan.missing.get(name, []), key] = np.nan
        rows = values.dropna().index
        view = MICEData(observed.loc[rows], rng=0)
        view.data[list(columns)] = values.loc[rows].to_numpy()
        return view, rows

    def _labelled(self, figure: Any, names: Sequence[str]) -> Any:
        """The figure with the columns' names on its axes, and a category's levels as ticks."""
        columns = dict(zip(KEYS, names, strict=False))
        axes = next(each for each in figure.axes if each.get_xlabel().split(" ")[0] == "x")
        for axis in (axes.xaxis, axes.yaxis):
            key, _, rest = axis.get_label_text().partition(" ")
            if key in columns:
                column = self._column(columns[key])
                axis.set_label_text(plain(f"{column.name} {rest}".strip()))
                if column.labels and rest != "fitted":
                    axis.set_ticks(range(len(column.labels)), list(map(plain, column.labels)))
        return figure
