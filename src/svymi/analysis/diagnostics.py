"""How each column was imputed, and whether its chains converged."""

import numpy as np
import pandas as pd

from svymi.analysis.study import Study


def diagnostics(study: Study) -> pd.DataFrame:
    record, data, rows = study.imputation, study.data, {}
    for name, model in record.models.items():
        variable = data.variable(name)
        imputed = np.count_nonzero(~np.isnan(variable.draws)) / data.m
        observed = np.count_nonzero(~np.isnan(variable.observed()[data.counted]))
        rhat, correlation, converged = zip(*(run.verdict(name) for run in record.runs), strict=True)
        first = record.runs[0]
        by_level = list(zip(record.levels, first.correlations[name], strict=True))[::-1]
        rows[name] = {
            "model": model,
            "n_missing": imputed,
            "p_missing": imputed / (imputed + observed),
            **{
                f"icc_{level.lower() if level == 'PSU' else level}": share
                for level, share in by_level
            },
            "rhat": max(rhat),
            "autocorrelation": max(correlation),
            "burn_in": first.burn_in,
            "thin": first.thin,
            "converged": all(converged),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("variable")
