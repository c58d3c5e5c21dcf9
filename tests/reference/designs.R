# Simulates a three-stage sample with two imputations, and stores what R makes of it. Run from this folder:
#   Rscript designs.R
# It writes designs.csv and designs.json, which tests/design/test_designs_against_r.py reads.
suppressMessages({library(survey); library(mitools); library(jsonlite)})
set.seed(1992)
M <- 2

# Schools are numbered within districts, and districts within the strata of a round.
expand <- function(d, name, counts) {
  d <- d[rep(seq_len(nrow(d)), counts), ]
  d[[name]] <- sequence(counts)
  d
}
full <- expand.grid(round = 1:2, region = c("east", "north", "west"), stringsAsFactors = FALSE)
full$districts <- c(9, 6, 3, 12, 7, 5)  # All three districts of the third stratum are taken.
full <- expand(full, "district", c(3, 2, 3, 4, 2, 3))
full$unit <- seq_len(nrow(full))
taken <- sample(c(4, 5), nrow(full), TRUE)
taken[4] <- 1
full$schools <- ifelse(taken == 1, 1, taken + sample(0:8, nrow(full), TRUE))
full <- expand(full, "school", taken)
full$kind <- full$school %% 2
full$schools_of_kind <- ifelse(full$schools == 1, 1, full$schools + full$kind)
taken <- sample(2:4, nrow(full), TRUE)
full$pupils <- taken + sample(0:20, nrow(full), TRUE)
full$effect <- rnorm(nrow(full), sd = 0.6) + rnorm(max(full$unit), sd = 0.5)[full$unit]
full <- expand(full, "pupil", taken)
n <- nrow(full)
effect <- full$effect
full$effect <- NULL
full$w <- round(exp(runif(n, 2, 3.5)), 1)
full$x <- round(runif(n, 1, 5), 1)
full$sex <- sample(c("female", "male"), n, TRUE)
answers <- function() data.frame(y = round(full$x + effect + rnorm(n), 1), group = sample(c("a", "b", "c"), n, TRUE))
truth <- answers()
blank <- matrix(runif(2 * n) < 0.2, n)
frames <- lapply(1:M, function(i) {
  drawn <- answers()
  for (j in 1:2) truth[blank[, j], j] <- drawn[blank[, j], j]
  cbind(id = seq_len(n), full, truth)
})
write.csv(do.call(rbind, Map(cbind, imputation = 1:M, frames)), "designs.csv", row.names = FALSE, quote = FALSE)

design <- function(ids, fpc = NULL, strata = ~stratum) function(d) {
  d$stratum <- paste(d$round, d$region)
  d$unlimited <- Inf
  svydesign(ids, strata = strata, fpc = fpc, weights = ~w, data = d, nest = TRUE)
}
one_stage <- design(~district)
two_stages <- design(~district + school, ~districts + schools)
jackknife <- function(d) as.svrepdesign(one_stage(d), "JKn", mse = TRUE)
# The population, the males, the groups b and c, and the total of x.
TOTALS <- c(4000, 1900, 1200, 1500, 12300)
calibrated <- function(base, method, formula = ~sex + group, totals = TOTALS[1:4]) function(d) {
  calibrate(base(d), formula, totals, calfun = method, epsilon = 1e-13, maxit = 100)
}
designs <- list(
  crossed = one_stage,
  two_stages = two_stages,
  three_stages = design(~district + school + pupil, ~districts + schools + pupils),
  strata_at_each_stage = design(~district + school, ~districts + schools_of_kind, ~stratum + kind),
  no_fpc = design(~district + school),
  raking = calibrated(one_stage, "raking"),
  linear = calibrated(one_stage, "linear"),
  one_margin = calibrated(one_stage, "raking", ~sex, TOTALS[1:2]),
  raking_with_a_number = calibrated(one_stage, "raking", ~sex + group + x, TOTALS),
  linear_with_a_number = calibrated(one_stage, "linear", ~sex + group + x, TOTALS),
  raking_two_stages = calibrated(two_stages, "raking"),
  raking_jackknife = calibrated(jackknife, "raking"),
  linear_jackknife = calibrated(jackknife, "linear")
)
analyses <- list(
  mean = function(d) svymean(~y, d),
  total = function(d) svytotal(~y, d),
  ratio = function(d) svyratio(~y, ~x, d),
  domain_total = function(d) svytotal(~y, subset(d, x > 3.5)),
  by_imputed = function(d) svyby(~y, ~group, d, svymean, covmat = TRUE),
  contrast = function(d) svycontrast(svyby(~y, ~group, d, svymean, covmat = TRUE), c(1, 0, -1)),
  regression = function(d) svyglm(y ~ sex + x, d)
)
results <- lapply(designs, function(design) lapply(analyses, function(analyse) {
  each <- lapply(frames, function(d) analyse(design(d)))
  found <- MIcombine(lapply(each, coef), lapply(each, vcov))
  list(estimate = I(unname(coef(found))), se = I(unname(sqrt(diag(vcov(found))))))
}))

replicated <- jackknife(frames[[1]])
factors <- round(unname(weights(replicated, "replication"))[!duplicated(full$unit), ], 10)
write_json(
  list(survey = as.character(packageVersion("survey")), results = results, factors = factors, rscales = replicated$rscales),
  "designs.json", digits = 10, auto_unbox = TRUE, pretty = TRUE
)
