"""Multiple imputation for complex surveys."""

from importlib.metadata import version

from svymi.api import fit, forecast, impute
from svymi.design import Design, ReplicateDesign
from svymi.errors import SvymiError
from svymi.imputation.chain import SurveyMICEData
from svymi.imputation.specification import Rule
from svymi.information.graham import imputations_needed, power
from svymi.information.he import he_fmi
from svymi.pooling.joint import FTest
from svymi.reporting.estimate_plots import plot_predicted, plot_se_ratio
from svymi.reporting.result import PooledResult, pool
from svymi.reporting.table import Table
from svymi.survey import ImputedSurvey, load

__version__ = version("svymi")
__all__ = [
    "Design",
    "FTest",
    "ImputedSurvey",
    "PooledResult",
    "ReplicateDesign",
    "Rule",
    "SurveyMICEData",
    "SvymiError",
    "Table",
    "fit",
    "forecast",
    "he_fmi",
    "imputations_needed",
    "impute",
    "load",
    "plot_predicted",
    "plot_se_ratio",
    "pool",
    "power",
]
