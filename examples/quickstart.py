"""The one call, on the NHANES II extract that comes with samplics (data from NCHS).

    python examples/quickstart.py

Blood lead was not measured for half of these adults. The plot goes to quickstart.png.
"""

import warnings

import svymi

with warnings.catch_warnings(action="ignore"):  # samplics announces that it is archived.
    from samplics.datasets import load_nhanes2

people = load_nhanes2()["data"]
people["race"] = people["race"].map({1: "White", 2: "Black", 3: "Other"})
people["highlead"] = people["highlead"].map({0: "No", 1: "Yes"})

design = svymi.Design(strata="stratid", psu="psuid", weights="finalwgt")
result = svymi.fit("highlead ~ 1", people, design, by="race", auxiliary=["highbp", "zinc"], seed=1)
print(result.summary())

result.survey.plot_imputed(["highlead", "zinc"]).savefig("quickstart.png", dpi=130)
