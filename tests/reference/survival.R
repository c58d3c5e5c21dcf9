# Simulates a small imputed cohort, and stores what R makes of it. Run from this folder:
#   Rscript survival.R
# It writes survival.csv and survival.json, which tests/estimators/test_survival_against_r.py reads.
suppressMessages({library(survey); library(mitools); library(jsonlite)})
set.seed(1972)
M <- 2

psus <- data.frame(stratum = rep(1:10, c(2, 2, 3, 4, 2, 3, 2, 4, 2, 2)))
psus$unit <- seq_len(nrow(psus))
full <- psus[rep(psus$unit, sample(10:16, nrow(psus), TRUE)), ]
n <- nrow(full)
shared <- rnorm(nrow(psus), sd = 0.4)[full$unit]
full$w <- round(exp(runif(n, 1, 3)), 1)
full$sex <- sample(c("female", "male"), n, TRUE)
# A subgroup that leaves some PSUs empty.
full$rare <- as.integer(runif(n) < 0.7 & !full$unit %in% c(5, 8, 20))
covariates <- function() data.frame(x = round(rnorm(n) + shared, 1), group = sample(c("a", "b", "c"), n, TRUE))
truth <- covariates()
lifetime <- rexp(n, exp(0.5 * truth$x + 0.4 * (truth$group == "c") + 0.3 * (full$sex == "male") + shared) / 25)
followed <- runif(n, 10, 40)
full$time <- ceiling(pmin(lifetime, followed))
full$dead <- as.integer(lifetime < followed)
full$entry <- sample(0:20, n, TRUE)
blank <- matrix(runif(2 * n) < 0.2, n)
frames <- lapply(1:M, function(i) {
  drawn <- covariates()
  for (j in 1:2) truth[blank[, j], j] <- drawn[blank[, j], j]
  cbind(id = seq_len(n), full, truth)
})
write.csv(do.call(rbind, Map(cbind, imputation = 1:M, frames)), "survival.csv", row.names = FALSE, quote = FALSE)

taylor <- function(d) svydesign(~unit, strata = ~stratum, weights = ~w, data = d)
jackknife <- function(d) as.svrepdesign(taylor(d), "JKn", mse = TRUE)
fay <- function(d) {
  halves <- svydesign(~I(unit %% 2), strata = ~stratum, weights = ~w, data = d, nest = TRUE)
  as.svrepdesign(halves, "Fay", fay.rho = 0.3, mse = TRUE)
}
raked <- function(base) function(d) calibrate(base(d), ~sex + group, c(3000, 1400, 900, 1100), calfun = "raking", epsilon = 1e-13)
designs <- list(taylor = taylor, jackknife = jackknife, fay = fay, raked = raked(taylor), raked_jackknife = raked(jackknife))

pooled <- function(design, analyse) {
  found <- MIcombine(lapply(frames, function(d) analyse(design(d))))
  list(estimate = as.list(coef(found)), se = as.list(sqrt(diag(vcov(found)))))
}
models <- list(
  efron = function(d) svycoxph(Surv(time, dead) ~ x + group, d),
  breslow = function(d) svycoxph(Surv(time, dead) ~ x + group, d, method = "breslow"),
  strata = function(d) svycoxph(Surv(time, dead) ~ x + strata(sex, group), d),
  entry = function(d) svycoxph(Surv(entry, entry + time, dead) ~ x + group, d),
  entry_strata_breslow = function(d) {
    svycoxph(Surv(entry, entry + time, dead) ~ x * sex + strata(rare), d, method = "breslow")
  },
  domain = function(d) svycoxph(Surv(time, dead) ~ x + sex, subset(d, rare == 1)),
  imputed_domain = function(d) svycoxph(Surv(time, dead) ~ x, subset(d, group == "a"))
)
cox <- lapply(designs, function(design) lapply(models, function(model) pooled(design, model)))

# The curves and the tests are those of the first data set.
AT <- c(5, 10, 20, 30)
curve <- function(outcome, keep) {
  statistic <- function(w, d) {
    d$w <- w
    summary(survfit(outcome, d[keep(d) & w > 0, ], weights = w), times = AT)$surv
  }
  found <- withReplicates(jackknife(frames[[1]]), statistic)
  list(estimate = as.numeric(coef(found)), se = as.numeric(SE(found)))
}
curves <- list(
  all = curve(Surv(time, dead) ~ 1, function(d) TRUE),
  male = curve(Surv(time, dead) ~ 1, function(d) d$sex == "male"),
  entry = curve(Surv(entry, entry + time, dead) ~ 1, function(d) TRUE)
)
chi_square <- function(formula, design) svylogrank(formula, design, method = "score")[["Chisq"]]
first <- taylor(frames[[1]])
log_rank <- list(
  sex = chi_square(Surv(time, dead) ~ sex, first),
  group = chi_square(Surv(time, dead) ~ factor(group), first),
  domain = chi_square(Surv(time, dead) ~ sex, subset(first, rare == 1))
)

factors <- function(design) round(unname(weights(design(frames[[1]]), "replication"))[!duplicated(full$unit), ], 10)
write_json(
  list(
    survey = as.character(packageVersion("survey")), cox = cox, curves = curves, log_rank = log_rank,
    factors = list(jackknife = factors(jackknife), fay = factors(fay)), rscales = jackknife(frames[[1]])$rscales
  ),
  "survival.json", digits = 10, auto_unbox = TRUE, pretty = TRUE
)
