import numpy as np
import pytest
from samples import DESIGN, complete, refused

import svymi


def coded(frame, code):
    return frame.assign(bmi=np.where(frame.index % 10, (27 + 4 * frame["x"]).round(1), code))


@pytest.mark.parametrize("code", [-1, -9, 99.9, 999])
@pytest.mark.parametrize(
    "analyse",
    [
        lambda d: complete(d).mean("bmi"),
        lambda d: complete(d).glm("y ~ bmi"),
        lambda d: complete(d).assign(obese="bmi >= 30").mean("y", by="obese"),
        lambda d: svymi.fit("y ~ 1", d, DESIGN, where="bmi < 20 | bmi > 30"),
        lambda d: svymi.impute(d, DESIGN, ["y"]).table_one(["bmi"]),
    ],
)
def test_a_code_never_reaches_an_estimate_unseen(frame, analyse, code):
    with refused(f"'bmi' has the value.*{code}.*codes for a missing answer"):
        analyse(coded(frame, code))


def test_a_code_may_be_left_out_named_or_tabulated(frame):
    survey = complete(coded(frame, -9).assign(answer=np.resize([1, 2, -9], len(frame))))
    assert survey.mean("bmi", where="bmi > 0").to_frame()["n"].item() == 324
    assert survey.mean("bmi", where="bmi >= -9").to_frame()["n"].item() == 360
    assert list(survey.proportion("answer").params.index) == [-9, 1, 2]


def test_a_scale_through_zero_has_no_codes(frame):
    scale = np.resize([-1, 0, 1, 2], len(frame))
    assert complete(frame.assign(y=scale, w=1)).mean("y").params.item() == pytest.approx(0.5)
