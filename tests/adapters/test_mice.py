import pytest
from samples import DESIGN, refused, simulated, with_blanks
from statsmodels.imputation.mice import MICEData

import svymi

NUMBERS = with_blanks(simulated()[["stratum", "psu", "w", "x", "y"]], "y")


def test_a_users_chain_is_burnt_in_thinned_and_copied():
    survey = svymi.ImputedSurvey.from_mice(MICEData(NUMBERS, rng=1), DESIGN, 3, burn_in=4, thin=2)
    by_hand = MICEData(NUMBERS, rng=1)
    by_hand.update_all(4 + 2)
    assert survey.completed(0)["y"].equals(by_hand.data["y"])
    row = survey.mean("y").to_frame().loc["y"]
    assert row["between"] > 0
    assert row["p_missing"] == pytest.approx(NUMBERS["y"].isna().mean())


def test_fit_says_that_the_chain_ignores_the_design():
    result = svymi.fit("y ~ x", MICEData(NUMBERS, rng=1), DESIGN)
    assert result.m >= 20
    assert "This chain ignores the design" in " ".join(str(result).split())


def test_a_chain_may_not_impute_the_design():
    with refused("design column 'w' is missing"):
        svymi.fit("y ~ 1", MICEData(with_blanks(NUMBERS, "w"), rng=1), DESIGN)
