"""Obesity and diabetes among US adults, from imputation to adjusted risks.

    python examples/nhanes_paper.py FILE

FILE is a CSV of NHANES 2017-2018 with the columns that docs/nhanes.md lists.
"""

import sys

import pandas as pd

import svymi

people = pd.read_csv(sys.argv[1])
design = svymi.Design(strata="sdmvstra", psu="sdmvpsu", weights="wtmec2yr")
adults = "age >= 20 & pregnant.fillna('No') != 'Yes'"
people["ages"] = pd.cut(people["age"], [19, 39, 59, 80], labels=["20-39", "40-59", "60+"])
columns = ["bmi", "waist_cm", "diabetes", "poverty_ratio", "education", "insured", "sex", "age"]
survey = svymi.impute(people, design, columns, where=adults, domains=[("race", "ages")], seed=1)
survey = survey.assign(obese="bmi >= 30")

print(
    survey.table_one(["age", "sex", "race", "education", "poverty_ratio", "diabetes"], by="obese")
)

census_2000 = {"ages": {"20-39": 0.3966, "40-59": 0.3718, "60+": 0.2316}}
prevalence = survey.proportion("obese", by="race", standardize=census_2000)
print(prevalence.to_table())
print(prevalence.t_test({("NH Black", True): 1, ("NH White", True): -1}).to_table())
print(survey.quantile("bmi", 0.5, by="race").to_table())

formula = (
    "I(diabetes == 'Yes') ~ obese + ages + sex + C(race, Treatment('NH White')) + poverty_ratio"
)
model = survey.glm(formula, family="binomial")
print(model.odds_ratios())
print(model.wald_test_terms().round(4))
risks = survey.margins(formula, "obese", family="binomial")
print(risks.to_table())
print(risks.t_test({True: 1, False: -1}).to_table())
