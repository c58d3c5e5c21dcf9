# The route of docs/saving.md, from `to_long` to R. From this folder:
#   python -c "import svymi; svymi.load('../saved/version_1_rules.parquet').to_long().to_csv('long.csv', index=False)"
#   Rscript long.R long.csv > long.json
suppressMessages({library(survey); library(mitools)})

long <- read.csv(commandArgs(TRUE)[1], na.strings = "", stringsAsFactors = TRUE)
imputations <- imputationList(mice::complete(suppressWarnings(mice::as.mids(long)), "all"))
design <- svydesign(~psu, strata = ~stratum, weights = ~w, nest = TRUE, data = imputations)
design <- subset(design, .universe == 1)

pooled <- function(results) {
  combined <- MIcombine(results)
  list(estimate = unname(coef(combined)), se = unname(SE(combined)))
}
cat(jsonlite::toJSON(list(
  y = pooled(with(design, svymean(~y))),
  smokes = pooled(with(design, svymean(~smokes))),
  packs = pooled(with(design, svymean(~packs, na.rm = TRUE)))
), digits = 12, pretty = TRUE), "\n")
