# Simulates a small imputed survey, and stores what R makes of it. Run from this folder:
#   Rscript reference.R
# It writes simulated.csv and results.json, which tests/test_against_r.py reads.
suppressMessages({library(survey); library(jsonlite)})
set.seed(2016)
M <- 3

psus <- data.frame(stratum = rep(1:9, c(2, 2, 3, 4, 2, 3, 2, 4, 2)))
psus$psu <- ave(psus$stratum, psus$stratum, FUN = seq_along)
psus$unit <- seq_len(nrow(psus))
full <- psus[rep(psus$unit, sample(8:16, nrow(psus), TRUE)), ]
n <- nrow(full)
shared <- rnorm(nrow(psus), sd = 0.5)[full$unit]
full$half <- full$psu %% 2
full$population <- 6 + full$stratum
full$lonely <- ifelse(full$unit %in% c(5, 9), 100 + full$unit, full$stratum)
full$w <- round(exp(runif(n, 1, 3.5)), 2)
full$x <- round(runif(n, 1, 5), 2)
full$age <- sample(c("young", "middle", "old"), n, TRUE)
# A subgroup that leaves some PSUs and strata empty.
full$rare <- as.integer(runif(n) < 0.6 & !full$unit %in% c(1, 2, 6, 12, 20))
answers <- function() {
  data.frame(
    y = round(exp(1 + 0.2 * full$x + 0.4 * (shared + rnorm(n))), 3),
    sick = rbinom(n, 1, plogis(-1.5 + 0.4 * full$x + shared)),
    visits = rpois(n, exp(0.2 * full$x + 0.5 * shared)),
    group = c("a", "b", "c")[1 + findInterval(0.3 * full$x + shared + rlogis(n), c(0.2, 1.6))]
  )
}
truth <- answers()
blank <- matrix(runif(4 * n) < 0.15, n)
filled <- function(with) {
  for (j in 1:4) truth[blank[, j], j] <- with[blank[, j], j]
  cbind(id = seq_len(n), full, truth)
}
frames <- lapply(1:M, function(i) filled(answers()))
observed <- filled(truth[rep(NA_integer_, n), ])
long <- do.call(rbind, Map(cbind, imputation = 0:M, c(list(observed), frames)))
suppressWarnings(write.csv(long, "simulated.csv", row.names = FALSE, na = "", quote = FALSE))

taylor <- function(ids = ~psu, strata = ~stratum, ...) {
  function(d) svydesign(ids, strata = strata, weights = ~w, data = d, nest = TRUE, ...)
}
factors_of <- function(design, ...) {
  made <- as.svrepdesign(design(frames[[1]]), ...)
  round(unname(weights(made, "replication"))[!duplicated(full$unit), ], 10)
}
factors <- list(
  brr = factors_of(taylor(~half), "BRR"),
  fay = factors_of(taylor(~half), "Fay", fay.rho = 0.3),
  jk1 = factors_of(taylor(~unit, NULL), "JK1"),
  jkn = factors_of(taylor(), "JKn"),
  bootstrap = factors_of(taylor(), "subbootstrap", replicates = 12),
  sdr = matrix(sample(c(0.3, 1, 1, 1.7), 12 * nrow(psus), TRUE), ncol = 12)
)
factors$other <- factors$sdr
sizes <- table(psus$stratum)[as.character(psus$stratum)]
rscales <- as.numeric((sizes - 1) / sizes)
replicated <- function(name, type, mse = TRUE, ...) function(d) suppressWarnings(svrepdesign(
  data = d, weights = ~w, repweights = factors[[name]][d$unit, ] * d$w, type = type, mse = mse, ...
))
designs <- list(
  clustered = taylor(), stratified = taylor(~1), unstratified = taylor(~unit, NULL),
  fpc = taylor(fpc = ~population),
  certainty = taylor(~unit, ~lonely), adjust = taylor(~unit, ~lonely), average = taylor(~unit, ~lonely),
  brr = replicated("brr", "BRR"), fay = replicated("fay", "Fay", rho = 0.3),
  jk1 = replicated("jk1", "JK1", scale = 23 / 24), jkn = replicated("jkn", "JKn", scale = 1, rscales = rscales),
  bootstrap = replicated("bootstrap", "bootstrap"), sdr = replicated("sdr", "successive-difference"),
  other = replicated("other", "other", mse = FALSE, scale = 0.2, rscales = (1:12) / 6)
)

is_replicate <- function(s) inherits(s, "svyrep.design")
figures <- function(x, df, deff = NULL) {
  list(estimate = as.numeric(coef(x)), variance = as.numeric(unlist(SE(x)))^2, df = df, deff = deff)
}
with_deff <- function(x, s) figures(x, degf(s), as.numeric(deff(x)))
exact <- glm.control(1e-14, 100)
fit <- function(formula, s, family = gaussian()) eval(bquote(svyglm(.(formula), s, family = .(family), control = exact)))
model <- function(formula, family) function(s) figures(fit(formula, s, family), degf(s))
rare <- function(s) subset(s, rare == 1)
group_df <- function(s) sapply(c("a", "b", "c"), function(g) degf(subset(s, group == g)), USE.NAMES = FALSE)
by_group <- function(s) svyby(~y, ~group, s, svymean, covmat = TRUE)
numbers <- function(estimate, covariance, s) {
  list(estimate = as.numeric(estimate), variance = as.numeric(diag(as.matrix(covariance))), df = degf(s))
}

# survey has no multinomial model, so nnet fits it, and survey gives the variance of its scores.
multinomial <- function(s) {
  refit <- function(w, d) {
    d$share <- w / mean(w)
    nnet::multinom(group ~ x, d, weights = share, reltol = 1e-16, abstol = 0, maxit = 1000, trace = FALSE, Hess = TRUE)
  }
  d <- s$variables
  if (is_replicate(s)) return(figures(withReplicates(s, function(w, d) c(t(coef(refit(w, d))))), degf(s)))
  found <- refit(d$w, d)
  residuals <- residuals(found)
  scores <- cbind(residuals[, 2] * cbind(1, d$x), residuals[, 3] * cbind(1, d$x))
  numbers(t(coef(found)), vcov(svytotal(scores %*% solve(found$Hessian) / mean(d$w), s)), s)
}

# The estimates are svypredmeans'. Its SEs leave out the covariance between the coefficients and the
# covariates, so the variance is that of the margins' numerical derivatives with respect to each weight.
linearised_margins <- function(s) {
  d <- s$variables
  matrices <- lapply(c("a", "b", "c"), function(g) cbind(1, g == "b", g == "c", d$x))
  observed <- model.matrix(~ group + x, d)
  at <- function(w) {
    beta <- glm.fit(observed, d$sick, w, family = quasibinomial(), control = exact)$coefficients
    sapply(matrices, function(x) weighted.mean(plogis(x %*% beta), w))
  }
  nudge <- function(i, by) at(replace(d$w, i, d$w[i] + by))
  influence <- t(sapply(seq_len(n), function(i) (nudge(i, 0.01) - nudge(i, -0.01)) / 0.02))
  own <- svypredmeans(fit(sick ~ x, s, quasibinomial()), ~ factor(group))
  numbers(coef(own)[c("a", "b", "c")], vcov(svytotal(influence, s)), s)
}

analyses <- list(
  mean = function(s) with_deff(svymean(~y, s, deff = "replace"), s),
  total = function(s) with_deff(svytotal(~y, s, deff = "replace"), s),
  proportion = function(s) with_deff(svymean(~group, s, deff = "replace"), s),
  counts = function(s) with_deff(svytotal(~group, s, deff = "replace"), s),
  ratio = function(s) figures(svyratio(~y, ~x, s), degf(s)),
  domain_mean = function(s) with_deff(svymean(~y, rare(s), deff = "replace"), rare(s)),
  domain_total = function(s) with_deff(svytotal(~y, rare(s), deff = "replace"), rare(s)),
  by_imputed = function(s) {
    found <- svyby(~y, ~group, s, svymean, deff = "replace")
    figures(found, group_df(s), found$DEff.y)
  },
  contrast = function(s) figures(svycontrast(by_group(s), c(1, 0, -1)), min(group_df(s)[-2])),
  quantile = function(s) figures(svyquantile(~y, s, c(0.3, 0.5)), degf(s)),
  domain_quantile = function(s) figures(svyquantile(~y, rare(s), 0.5), degf(rare(s))),
  standardised = function(s) {
    means <- svyby(~y, ~age, s, svymean, covmat = TRUE)
    figures(svycontrast(means, c(middle = 0.3, old = 0.2, young = 0.5)), degf(s))
  },
  linear = model(y ~ group * x, gaussian()),
  logistic = model(sick ~ group + x, quasibinomial()),
  probit = model(sick ~ x, quasibinomial("probit")),
  poisson = model(visits ~ sick + offset(log(x)), quasipoisson()),
  gamma = model(y ~ x, Gamma("log")),
  domain_logistic = function(s) figures(fit(sick ~ x, rare(s), quasibinomial()), degf(rare(s))),
  ordinal = function(s) {
    tight <- list(reltol = 1e-16, ndeps = rep(1e-5, 4))
    if (!is_replicate(s)) return(figures(svyolr(factor(group) ~ x + sick, s, control = tight), degf(s)))
    figures(withReplicates(s, function(w, d) {
      d$share <- w / mean(w)
      found <- suppressWarnings(MASS::polr(factor(group) ~ x + sick, d, share, start = c(0, 0, 0, 1), control = tight))
      c(coef(found), found$zeta)
    }), degf(s))
  },
  multinomial = multinomial,
  margins = function(s) {
    if (!is_replicate(s)) return(linearised_margins(s))
    figures(withReplicates(s, function(w, d) {
      d$share <- w / mean(w)
      found <- glm(sick ~ group + x, quasibinomial(), d, share, control = exact)
      sapply(c("a", "b", "c"), function(g) weighted.mean(predict(found, transform(d, group = g), type = "response"), w))
    }), degf(s))
  }
)

pooled <- function(results) {
  part <- function(name) do.call(rbind, lapply(results, `[[`, name))
  estimates <- part("estimate")
  df <- rep_len(apply(part("df"), 2, min), ncol(estimates))
  rules <- lapply(seq_along(df), function(j) mice::pool.scalar(estimates[, j], part("variance")[, j], df[j] + 1, 1))
  pick <- function(name) sapply(rules, `[[`, name)
  found <- list(estimate = pick("qbar"), se = sqrt(pick("t")), df = pick("df"), fmi_rubin = pick("fmi"))
  if (!is.null(part("deff"))) found$deff_com <- colMeans(part("deff"))
  found
}

# Tests and intervals that R has for one complete data set only.
complete <- function(s) {
  table <- svychisq(~ group + sick, s)
  wald <- regTermTest(fit(y ~ group + x, s), ~group)
  ratio <- svycontrast(svyby(~y, ~sick, s, svymean, covmat = TRUE), quote(`1` / `0`))
  list(
    svypredmeans_se = if (!is_replicate(s)) SE(svypredmeans(fit(sick ~ x, s, quasibinomial()), ~ factor(group)))[c("a", "b", "c")],
    association = c(table$statistic, table$parameter, table$p.value),
    wald_f = wald$Ftest,
    ratio_of_means = c(coef(ratio), SE(ratio)),
    korn_graubard = confint(svyciprop(~ I(sick == 1), s, method = "beta"))[1, ],
    deff_obs = deff(svymean(~y, subset(s, !blank[, 1]), deff = "replace"))[1]
  )
}

results <- Map(function(name, design) {
  options(survey.lonely.psu = if (name %in% c("certainty", "adjust", "average")) name else "fail")
  indexed <- lapply(frames, design)
  c(lapply(analyses, function(analysis) pooled(lapply(indexed, analysis))), list(complete = complete(indexed[[1]])))
}, names(designs), designs)

# D1 for two coefficients, with infinite df and with Reiter's. svymi's ν_com − k + 1 is df.com here.
estimates <- matrix(round(rnorm(16, 0.5, 0.15), 3), 2, dimnames = list(c("a", "b"), NULL))
covariances <- array(c(0.09, 0.02, 0.02, 0.06) %o% round(runif(8, 0.8, 1.2), 2), c(2, 2, 8), list(c("a", "b"), c("a", "b"), NULL))
d1 <- function(df) mitml::testConstraints(qhat = estimates, uhat = covariances, constraints = c("a", "b"), df.com = df)$test[1:3]
joint <- list(estimates = t(estimates), covariances = aperm(covariances, c(3, 1, 2)), infinite = d1(NULL), df_29 = d1(29))

versions <- sapply(c("survey", "mice", "mitml", "nnet"), function(p) as.character(packageVersion(p)), simplify = FALSE)
lines <- function(x) paste0("{\n", paste0('"', names(x), '": ', x, collapse = ",\n"), "\n}")
flat <- function(x) lapply(x, toJSON, digits = I(11))
writeLines(lines(c(
  flat(list(versions = versions, joint = joint, rscales = rscales)),
  list(factors = lines(flat(factors)), results = lines(lapply(results, function(r) lines(flat(r)))))
)), "results.json")
