"""What imputing race costs in NAMCS, after the design of Lewis et al. (2014).

    python examples/namcs_race.py FILE [M]

FILE is the 2008 public-use file, with NCHS's names and codes, as CSV, Stata or SAS. The table
of FMIs goes to namcs_race.csv, three plots to namcs_*.png, and a table of visit counts and rates to
namcs_visits.xlsx. M imputations (200) keep the FMIs steady.
"""

import sys
from pathlib import Path

import pandas as pd

import svymi

SPECIALTIES = {
    1: "General/family practice", 3: "Internal medicine", 4: "Pediatrics", 5: "General surgery",
    6: "Obstetrics/gynecology", 7: "Orthopedic surgery", 8: "Cardiovascular diseases",
    9: "Dermatology", 10: "Urology", 11: "Psychiatry", 12: "Neurology", 13: "Ophthalmology",
    14: "Otolaryngology", 15: "Other specialties",
}  # fmt: skip
DOMAINS = {
    "SPECR": SPECIALTIES,
    "REGION": {1: "Northeast", 2: "Midwest", 3: "South", 4: "West"},
    "AGER": {1: "0-14", 2: "15-24", 3: "25-44", 4: "45-64", 5: "65-74", 6: "75+"},
    "SEX": {1: "Female", 2: "Male"},
    "MSA": {1: "MSA", 2: "Non-MSA"},
}
RACES = {1: "White", 2: "Black", 3: "Other", 4: "Other", 5: "Other", 6: "Other"}
# The civilian noninstitutionalised population of 2008, to the nearest 100,000. These are the visits
# over the visit rates of Health, United States; for a paper, take the Census Bureau's own figures.
PEOPLE = {
    "Under 18": 73.7e6, "18-44": 110.4e6, "45-54": 44.0e6,
    "55-64": 33.5e6, "65-74": 19.9e6, "75 and over": 17.4e6,
}  # fmt: skip
DESIGN = svymi.Design(strata="CSTRATM", psu="CPSUM", weights="PATWT")


def read_visits(path):
    suffixes = Path(path.lower()).suffixes
    if ".dta" in suffixes:
        raw = pd.read_stata(path, convert_categoricals=False)
    elif {".sas7bdat", ".xpt"} & set(suffixes):
        raw = pd.read_sas(path, encoding="latin-1")
    else:
        raw = pd.read_csv(path)
    raw = raw.rename(columns=str.upper)
    needed = ["CSTRATM", "CPSUM", "PATWT", "PHYCODE", "RACEUN", "AGE", *DOMAINS]
    if absent := [name for name in needed if name not in raw]:
        sys.exit(f"{path} lacks the NAMCS column(s) {', '.join(absent)}.")
    codes = {**DOMAINS, "RACEUN": RACES | {-9: None, -8: None}}
    for name, labels in codes.items():
        if unknown := set(raw[name].dropna()) - set(labels):
            sys.exit(f"{name} has {sorted(unknown)}, which are not its numeric codes of 2008.")
    labelled = {
        name: pd.Categorical(raw[name].map(labels), [*filter(None, dict.fromkeys(labels.values()))])
        for name, labels in codes.items()
    }
    return raw[needed].assign(**labelled).rename(columns={"RACEUN": "race"})


visits, m = read_visits(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 200
# --8<-- [start:study]
tables = {}
for by in (None, *DOMAINS):
    options = {"by": by, "auxiliary": list(DOMAINS), "clusters": "PHYCODE"}
    table = svymi.fit("race ~ 1", visits, DESIGN, m=m, seed=1, **options).to_frame()
    table["fmi_forecast"] = svymi.forecast("race ~ 1", visits, DESIGN, **options)["fmi_forecast"]
    tables[by or "All"] = table if by else pd.concat({"All visits": table})
# --8<-- [end:study]
estimates = pd.concat(tables, names=["by", "domain", "race"])
estimates.to_csv("namcs_race.csv")

shown = ["estimate", "se", "p_missing", "deff_obs", "deff_com", "se_ratio", "fmi"]
predictions = ["fmi_he_obs", "fmi_he_com", "fmi_forecast"]
print(estimates[[*shown, "fmi_rubin", *predictions]].droplevel("by").round(3).to_string())

main = estimates.drop(index="Other", level="race")
print(f"\nOver {len(main)} White and Black shares, the mean FMI is {main['fmi'].mean():.3f}.")
print("Mean absolute error of each prediction:")
print(main[predictions].sub(main["fmi"], axis=0).abs().mean().round(3).to_string())

svymi.plot_se_ratio(main, "p_missing").savefig("namcs_missing.png", dpi=130)
svymi.plot_se_ratio(main, "deff").savefig("namcs_deff.png", dpi=130)
svymi.plot_predicted(main).savefig("namcs_predicted.png", dpi=130)

# --8<-- [start:visits]
visits["ages"] = pd.cut(visits["AGE"], [0, 18, 45, 55, 65, 75, 200], right=False, labels=[*PEOPLE])
survey = svymi.impute(
    visits, DESIGN, ["race", "ages", *DOMAINS], clusters="PHYCODE", m=min(m, 20), seed=1
)
counts = survey.count_table(
    ["ages", "SEX", "race", "REGION"],
    population={"ages": PEOPLE},
    labels={"ages": "Age, years", "SEX": "Sex", "race": "Race", "REGION": "Region"},
).titled("Physician office visits, by patient characteristics: United States, 2008")
counts.to_excel("namcs_visits.xlsx")
# --8<-- [end:visits]
print(f"\n{counts}")
