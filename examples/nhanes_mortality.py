"""Smoking, cholesterol and death among US adults: hazard ratios, curves and a tipping point.

    python examples/nhanes_mortality.py FILE

FILE is a CSV of NHANES 2003-2006 with its linked deaths, and the columns that docs/survival.md
lists. The figures are saved as survival.png and sensitivity.png.
"""

import sys

import pandas as pd

import svymi

people = pd.read_csv(sys.argv[1])
design = svymi.Design(strata="sdmvstra", psu="sdmvpsu", weights="wtmec4yr")
formula = (
    "Surv(permth_exm, mortstat) ~ age + sex + C(race, Treatment('white')) + poverty_ratio"
    " + C(smoking, Treatment('never')) + C(diabetes, Treatment('no')) + bmi + sbp + cholesterol"
)
# Those who could not be linked to death records have no outcome.
model = svymi.fit(formula, people, design, where="eligstat == 1", m=20, seed=1)
print(svymi.regression_table({"Adjusted": model}))
print(model.proportional_hazards().round(3))

curves = model.survey.survival("Surv(permth_exm, mortstat) ~ smoking", at=[60, 120])
print(curves.to_table())
curves.plot(labels={"permth_exm": "Months since examination"}).savefig("survival.png")

# What if the cholesterol that was not measured was higher than that of like people?
shifted = model.sensitivity("cholesterol", shifts=[0, 20, 40, 60, 80])
print(shifted)
shifted.plot().savefig("sensitivity.png")
