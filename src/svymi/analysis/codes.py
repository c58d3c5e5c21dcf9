"""Refusing missing-value codes that reach an estimator without passing an imputation model."""

import re

import numpy as np

from svymi.analysis.request import Request
from svymi.analysis.study import Outside, Study
from svymi.data.codes import describe_codes, missing_value_codes
from svymi.data.expressions import quote
from svymi.errors import SvymiError


def refuse_codes(study: Study, request: Request) -> None:
    """A code is no mistake if the call names it, the table shows it, or no analysed row has it."""
    data, domains = study.data, request.domains
    modelled = () if isinstance(study.origin, Outside) else study.origin.specification.columns
    derived = [name for name in domains.by if name in data.derivations]
    conditions = domains.where.columns if domains.where else ()
    texts = [request.account.title, *data.derivations.values(), *map(str, request.terms)]
    texts += [domains.where.text] if domains.where else []
    named = {float(number) for number in re.findall(r"(?<!\w)-?\d+(?:\.\d+)?", " ".join(texts))}
    for name in sorted(data.sources([*domains.used, *derived, *conditions]) - {*modelled}):
        column = data.variable(name).column
        values = column.values if data.counted.all() else column.values[data.counted]
        codes = missing_value_codes(values) if column.is_numeric else []
        if codes and not named & {*codes}:
            analysed = column.values[domains.members(0, study.first_sample.weights)]
            if np.isin(analysed, codes).any():
                farthest = max(codes, key=abs)
                covering = f"{quote(name)} {'>=' if farthest < 0 else '<='} {farthest}"
                raise SvymiError(
                    f"{describe_codes(name, codes)} If they are real, name one in where=, as in "
                    f"where={covering!r}."
                )
