"""A whole paper on body mass index and diabetes among US adults, written to nhanes_paper.docx.

    python examples/nhanes_paper.py FILE

FILE is a CSV of NHANES 2017-2018 with the columns that docs/nhanes.md lists.
"""

import sys

import pandas as pd

import svymi

people = pd.read_csv(sys.argv[1])
schooling = ["<9th grade", "9-11th grade", "High school", "Some college", "College graduate"]
people["education"] = pd.Categorical(people["education"], schooling, ordered=True)
people["ages"] = pd.cut(people["age"], [19, 39, 59, 80], labels=["20-39", "40-59", "60+"])

steps = {"Aged 20 or over": "age >= 20", "Not pregnant": "pregnant.fillna('No') != 'Yes'"}
adults = " & ".join(steps.values())
measured = "bmi.notna() & diabetes.notna() & education.notna() & poverty_ratio.notna()"
covariates = "age + sex + C(race, Treatment('NH White')) + education + poverty_ratio"
words = {
    adults: "adults aged 20 or over who were not pregnant",
    measured: "no missing value",
    "diabetic": "diagnosed diabetes",
    "bmi": "body mass index",
    "quartile": "quartile of body mass index",
    "waist_cm": "waist circumference",
    "age": "age",
    "sex": "sex",
    "race": "race and Hispanic origin",
    "education": "education",
    "poverty_ratio": "income-to-poverty ratio",
    "insured": "health insurance",
}
labels = {name: text[0].upper() + text[1:] for name, text in words.items()} | {
    "age": "Age, years",
    "ages": "Age, years",
    "bmi": "Body mass index, kg/m²",
}

survey = svymi.impute(
    people,
    svymi.Design(strata="sdmvstra", psu="sdmvpsu", weights="wtmec2yr"),
    ["bmi", "waist_cm", "diabetes", "poverty_ratio", "education", "insured", "age", "sex", "race"],
    where=adults,
    derived={"diabetic": "diabetes == 'Yes'", "quartile": "qcut(bmi, 4)"},
    seed=1,
)

described = ["bmi", "age", "sex", "race", "education", "poverty_ratio", "insured", "diabetic"]
table_1 = survey.table_one(described, by="quartile", medians="poverty_ratio", labels=labels)

models = {
    "Model 1": survey.glm("diabetic ~ quartile", "binomial"),
    "Model 2": survey.glm("diabetic ~ quartile + age + sex", "binomial"),
    "Model 3": survey.glm(f"diabetic ~ quartile + {covariates}", "binomial"),
}
table_2 = svymi.regression_table(models, terms="quartile", labels=labels)

complete = survey.glm(f"diabetic ~ quartile + {covariates}", "binomial", where=measured)
both = {"Multiple imputation": models["Model 3"], "Complete cases": complete}
table_3 = svymi.regression_table(both, labels=labels)

linear = survey.glm(f"diabetic ~ bmi + {covariates}", "binomial")
subgroups = linear.subgroups("bmi", by=["sex", "ages", "race", "education", "insured"])
curve = linear.dose_response("bmi", reference=25)

svymi.to_docx(
    "nhanes_paper.docx",
    [
        models["Model 3"].methods(words),
        survey.flow(steps).titled("Selection of participants, NHANES 2017-2018"),
        table_1.titled("Table 1. Characteristics of US adults, by quartile of body mass index"),
        table_2.titled("Table 2. Odds of diagnosed diabetes, by quartile of body mass index"),
        subgroups.plot(labels),
        "Figure 1. Body mass index and diagnosed diabetes in subgroups, adjusted as in model 3.",
        curve.plot(labels),
        "Figure 2. Diagnosed diabetes by body mass index, from a restricted cubic spline with four "
        "knots, adjusted as in model 3. The grey bars show the weighted distribution.",
        table_3.titled("Table 3. Model 3 after multiple imputation, and in the complete cases"),
    ],
)
print(table_2, subgroups.to_table(labels), curve.to_table(labels), sep="\n\n")
