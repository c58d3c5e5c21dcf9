"""Taking a design of the svy package wherever one of svymi's is taken."""

from collections.abc import Collection
from typing import Any

from svymi.design.contract import SurveyDesign
from svymi.design.replicate import ReplicateDesign
from svymi.design.taylor import Design
from svymi.errors import SvymiError

LONELY_RULES = {"center": "adjust", "scale": "average", "skip": "certainty"}


def as_design(design: Any, known: Collection[str] = ()) -> SurveyDesign:
    """`known` has the frame's columns, among which svy finds its replicate weights."""
    if SurveyDesign in type(design).__mro__:
        return design
    if type(design).__module__.startswith("svy.") and type(design).__name__ == "Design":
        return _replicate_design(design, known) if design.rep_wgts else _taylor_design(design)
    if type(design).__module__.startswith("svy.") and type(design).__name__ == "Sample":
        raise SvymiError("This is an svy.Sample.", "Pass sample.data and sample.design.")
    raise SvymiError(
        "design must be a svymi.Design, a svymi.ReplicateDesign, an svy.Design or your own "
        f"SurveyDesign; got a {type(design).__name__}.",
        "It comes after the data.",
    )


def _replicate_design(design: Any, known: Collection[str]) -> ReplicateDesign:
    replicates = design.rep_wgts
    # svy's coefficients are the whole multiplier. By default it centres at the replicates' mean.
    rho, method = getattr(replicates, "fay_coef", 0) or None, "other"
    if str(replicates.method).upper() == "BRR":
        method = "fay" if rho else "brr"
    names, rscales = replicates.columns_from_data(list(known)), replicates.coefficients()
    return ReplicateDesign(
        design.wgt, names, method, rho=rho, scale=1, rscales=rscales, mse=False, df=replicates.df
    )


def _taylor_design(design: Any) -> Design:
    rule = design.singleton
    if rule and (rule.method not in LONELY_RULES or rule.domains != "standard"):
        raise SvymiError(
            f"svymi has no equivalent of {rule!r}.",
            "Merge the strata in the data, or use 'center', 'scale' or 'skip'.",
        )
    if design.wgt_adjustment and design.wgt_adjustment.is_variance_consumed:
        raise SvymiError(
            f"This svy design's variance allows for a {design.wgt_adjustment.kind} of the weights, "
            "which does not carry over.",
            f"Pass the design with wgt={design.wgt_adjustment.prev_wgt!r}, and call calibrate on "
            "the imputed survey.",
        )
    # On a panel without PSUs, svy takes each case's rows as one.
    units, sizes = [design.variance_psu], [design.pop_size]
    if hasattr(design.pop_size, "psu"):
        sizes = [design.pop_size.psu, design.pop_size.ssu]
    # The second stage adds variance only where the first has a finite population correction.
    if design.variance_psu and design.ssu and design.pop_size:
        units.append(design.ssu)
    return Design(
        strata=design.stratum,
        psu=units if len(units) > 1 else units[0],
        weights=design.wgt,
        fpc=sizes if len(units) > 1 else sizes[0],
        lonely_psu=LONELY_RULES[rule.method] if rule else "error",
    )
