from .api import fit as fit
from .api import forecast as forecast
from .api import impute as impute
from .design import Design as Design
from .design import ReplicateDesign as ReplicateDesign
from .errors import SvymiError as SvymiError
from .imputation.chain import SurveyMICEData as SurveyMICEData
from .imputation.specification import Rule as Rule
from .information.graham import imputations_needed as imputations_needed
from .information.graham import power as power
from .information.he import he_fmi as he_fmi
from .pooling.joint import FTest as FTest
from .reporting.estimate_plots import plot_predicted as plot_predicted
from .reporting.estimate_plots import plot_se_ratio as plot_se_ratio
from .reporting.result import PooledResult as PooledResult
from .reporting.result import pool as pool
from .reporting.table import Table as Table
from .survey import ImputedSurvey as ImputedSurvey
from .survey import load as load

__version__: str
