import numpy as np
import pandas as pd
import pytest
from samples import DESIGN, simulated, with_blanks

import svymi


def joint_and_reiter(incomplete):
    survey = svymi.impute(incomplete, DESIGN, ["y"], domains="group", seed=1)
    fits = [
        svymi.ImputedSurvey.from_frames([survey.completed(i)], DESIGN).glm("y ~ group")
        for i in range(20)
    ]
    arrays = svymi.pool(pd.DataFrame([f.params for f in fits]), [f.cov_params() for f in fits], 16)
    return (result.wald_test(np.eye(3)[1:]) for result in (survey.glm("y ~ group"), arrays))


def test_scattered_missing_values_cost_no_design_df():
    joint, reiter = joint_and_reiter(with_blanks(simulated(), "y", share=0.3))
    assert reiter.df_denom < joint.df_denom <= 16 - 2 + 1
    assert joint.p_value < reiter.p_value


def test_a_psu_with_nothing_observed_brings_back_reiters_df():
    frame = with_blanks(simulated(), "y", share=0.3)
    joint, reiter = joint_and_reiter(frame.assign(y=frame["y"].mask(frame.index < 15)))
    assert vars(joint) == pytest.approx(vars(reiter))
