"""How each column was imputed, and whether its chains converged."""

import numpy as np
import pandas as pd

from svymi.data.completed import CompletedData
from svymi.imputation.record import ImputationRecord


def diagnostics(data: CompletedData, record: ImputationRecord) -> pd.DataFrame:
    rows = {}
    for name, model in record.models.items():
        variable, runs = data.variable(name), record.runs_of(name)
        imputed = np.count_nonzero(~np.isnan(variable.draws)) / data.m
        observed = np.count_nonzero(~np.isnan(variable.observed()[data.counted]))
        worst = max(
            (run.verdicts[name] for run in runs),
            key=lambda verdict: (not verdict.converged, verdict.rhat),
        )
        correlations = runs[0].correlations.get(name, np.full(len(record.levels), np.nan))
        by_level = list(zip(record.levels, correlations, strict=True))[::-1]
        rows[name] = {
            "model": model,
            **(
                {"one_value_per": record.cluster_level.get(name, "row")}
                if record.cluster_level
                else {}
            ),
            "n_missing": imputed,
            "p_missing": imputed / (imputed + observed),
            **{
                f"icc_{level.lower() if level == 'PSU' else level}": share
                for level, share in by_level
            },
            **vars(worst),
            "burn_in": runs[0].burn_in,
            "thin": runs[0].thin,
            "converged": worst.converged,
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("variable")
