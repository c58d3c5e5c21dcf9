# Regressions on 80 replicate weights, the negative binomial family and multinomial margins, for the
# first imputation in simulated.csv. Run from this folder:
#   Rscript regressions.R
# It writes regressions.json, which tests/estimators/test_regression_against_r.py reads.
suppressMessages({library(survey); library(jsonlite); library(MASS); library(nnet)})
set.seed(80)
data <- subset(read.csv("simulated.csv"), imputation == 1)
data$cost <- round(data$y * data$visits)
taylor <- svydesign(~psu, strata = ~stratum, weights = ~w, data = data, nest = TRUE)
factors <- matrix(sample(c(0.5, 1.5), 80 * max(data$unit), TRUE), ncol = 80)
fay <- svrepdesign(
  data = data, weights = ~w, repweights = factors[data$unit, ] * data$w,
  type = "Fay", rho = 0.5, mse = TRUE
)
exact <- glm.control(epsilon = 1e-15, maxit = 200)
stored <- function(fit) list(estimate = unname(coef(fit)), se = unname(SE(fit)))

refitted <- function(formula, family) {
  stored(withReplicates(fay, function(weights, data) {
    data$share <- weights / mean(weights)
    coef(glm(formula, family, data, share, control = exact))
  }))
}
negative_binomial <- function(weights, data) {
  data$share <- weights / mean(weights)
  suppressWarnings(glm.nb(cost ~ x + sick, data, share, control = glm.control(1e-12, 200)))
}
margins <- function(fit, weights, data, type) {
  unlist(lapply(c(2, 4), function(at) {
    data$x <- at
    colSums(weights * as.matrix(predict(fit, data, type = type))) / sum(weights)
  }))
}
logistic_margins <- function(weights, data) {
  data$share <- weights / mean(weights)
  fit <- glm(sick ~ x * age, quasibinomial, data, share, control = exact)
  margins(fit, weights, data, "response")
}
multinomial_margins <- function(weights, data) {
  data$share <- weights / mean(weights)
  fit <- multinom(group ~ x + sick, data, share, reltol = 1e-16, maxit = 1000, trace = FALSE)
  margins(fit, weights, data, "probs")
}

theta <- negative_binomial(data$w, data)$theta
write_json(list(
  factors = apply(factors > 1, 1, function(row) paste(as.integer(row), collapse = "")),
  alpha = 1 / theta,
  taylor_negative_binomial = stored(
    svyglm(cost ~ x + sick, taylor, family = negative.binomial(theta), control = exact)
  ),
  logistic = stored(svyglm(sick ~ group + x, fay, family = quasibinomial, control = exact)),
  linear = refitted(y ~ group + x, gaussian),
  probit = refitted(sick ~ group + x, quasibinomial("probit")),
  poisson = refitted(visits ~ sick + offset(log(x)), quasipoisson),
  gamma = refitted(y ~ x, Gamma),
  negative_binomial = stored(withReplicates(fay, function(...) coef(negative_binomial(...)))),
  logistic_margins = stored(withReplicates(fay, logistic_margins)),
  multinomial_margins = stored(withReplicates(fay, multinomial_margins))
), "regressions.json", digits = 12, auto_unbox = TRUE, pretty = TRUE)
