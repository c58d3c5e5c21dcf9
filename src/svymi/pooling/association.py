"""A pooled, design-based test of independence in a two-way table."""

import numpy as np

from svymi.arrays import Floats
from svymi.errors import SvymiError
from svymi.pooling.joint import FTest, within_df
from svymi.pooling.rubin import NEGLIGIBLE, barnard_rubin_df


def rao_scott(
    table: Floats, within: Floats, between: Floats, m: int, df_complete: float, scattered: bool
) -> FTest:
    """Rao and Scott's (1984) second-order F, on the pooled cell proportions and their T.

    Pearson's X² is divided by the trace of Δ, the design effects of the table's interaction
    contrasts. It has d = tr(Δ)²/tr(Δ²) and dν degrees of freedom. ν is Barnard and Rubin's, at the
    share of tr(Δ) that is due to imputation. Where missing values are `scattered` it is
    Satterthwaite's, as in `wald_test`. The sample size cancels.
    """
    rows, columns = table.shape
    expected = np.outer(table.sum(axis=1), table.sum(axis=0))
    pearson = float(np.sum((table - expected) ** 2 / expected))
    contrasts = np.kron(np.diff(np.eye(rows)), np.diff(np.eye(columns)))
    cells = table.ravel()
    scaled = contrasts * np.divide(1, cells, out=np.zeros(len(cells)), where=cells > 0)[:, None]
    multinomial = np.linalg.pinv(contrasts.T @ scaled, hermitian=True)
    imputation = multinomial @ scaled.T @ ((1 + 1 / m) * between) @ scaled
    effects = multinomial @ scaled.T @ within @ scaled + imputation
    trace = float(np.trace(effects))
    if not trace > 1e-20:
        raise SvymiError("The table has no sampling variance, so there is nothing to test.")
    df_num = trace**2 / float(np.trace(effects @ effects))
    fmi = np.trace(imputation) / trace
    if scattered and fmi > NEGLIGIBLE:
        total_df = df_num / (fmi**2 / (m - 1) + (1 - fmi) ** 2 / df_complete)
        return within_df(FTest(pearson / trace, df_num, float(total_df)), df_num * df_complete)
    df = barnard_rubin_df(fmi, m - 1, np.array(df_complete))
    return FTest(pearson / trace, df_num, df_num * float(df))
