# What R makes of simulated.csv's three imputations, for the tables of a paper. Run from this folder:
#   Rscript manuscript.R
# It writes manuscript.json, which tests/manuscript/test_paper_against_r.py reads.
suppressMessages({library(survey); library(survival); library(jsonlite)})
long <- read.csv("simulated.csv", na.strings = "", stringsAsFactors = TRUE)
M <- max(long$imputation)
KNOTS <- c(1.5, 2.5, 3.5, 4.5)

# Harrell's basis for a restricted cubic spline.
spline <- function(x, k = KNOTS) {
  cube <- function(at) pmax(x - at, 0)^3
  cbind(x, sapply(1:2, function(j) {
    (cube(k[j]) - (cube(k[3]) * (k[4] - k[j]) - cube(k[4]) * (k[3] - k[j])) / (k[4] - k[3])) / (k[4] - k[1])^2
  }))
}
designs <- lapply(1:M, function(i) {
  d <- long[long$imputation == i, ]
  d[c("s1", "s2", "s3")] <- spline(d$x)
  d <- transform(d, score = as.numeric(group), one = 1, untied = y + id / 1e7, age = factor(age, c("young", "middle", "old")))
  svydesign(~psu, strata = ~stratum, weights = ~w, data = d, nest = TRUE)
})

# An analysis gives estimates q, their covariance u, and the design's df.
found <- function(q, u, s) list(q = as.numeric(q), u = unname(as.matrix(u)), df = degf(s), names = names(q))
of <- function(x, s) found(coef(x), vcov(x), s)
each <- function(analysis) lapply(designs, analysis)
pooled_q <- function(fits) rowMeans(rbind(sapply(fits, `[[`, "q")))
combined <- function(fits, weights, shift = 0) lapply(fits, function(f) {
  list(q = c(weights %*% f$q) + shift, u = weights %*% f$u %*% t(weights), df = f$df)
})
picked <- function(fits, pattern) combined(fits, diag(length(fits[[1]]$q))[grep(pattern, fits[[1]]$names), , drop = FALSE])
gradient <- function(f, q) matrix(sapply(seq_along(q), function(j) {
  step <- 1e-6 * (seq_along(q) == j)
  (f(q + step) - f(q - step)) / 2e-6
}), ncol = length(q))
linearised <- function(fits, f) {
  q <- pooled_q(fits)
  combined(fits, gradient(f, q), c(f(q) - gradient(f, q) %*% q))
}

# Rubin's rules by mice. The limits are carried back by `back`.
pooled <- function(fits, back = identity) {
  df <- min(sapply(fits, `[[`, "df"))
  rules <- lapply(seq_along(fits[[1]]$q), function(j) {
    mice::pool.scalar(sapply(fits, function(f) f$q[j]), sapply(fits, function(f) f$u[j, j]), df + 1, 1)
  })
  part <- function(name) sapply(rules, `[[`, name)
  q <- part("qbar"); se <- sqrt(part("t")); margin <- qt(0.975, part("df")) * se
  list(estimate = back(q), ci_low = back(q - margin), ci_high = back(q + margin), p_value = 2 * pt(-abs(q / se), part("df")))
}

# mitml gives D1 and its r. Its df know nothing of a design, so they are those of svymi's manual,
# which depend on whether every PSU of every domain keeps a row with nothing imputed.
joint <- function(fits, scattered = TRUE) {
  k <- length(fits[[1]]$q)
  if (k == 1) return(pooled(fits)$p_value)
  names <- paste0("b", 1:k)
  qhat <- matrix(sapply(fits, `[[`, "q"), k, dimnames = list(names, NULL))
  uhat <- array(sapply(fits, `[[`, "u"), c(k, k, M), list(names, names, NULL))
  d1 <- mitml::testConstraints(qhat = qhat, uhat = uhat, constraints = names)$test
  r <- d1[5]; design <- min(sapply(fits, `[[`, "df"))
  if (!scattered) {
    complete <- design - k + 1
    observed <- (complete + 1) / (complete + 3) * complete / (1 + r)
    df <- 1 / ((r / (1 + r))^2 / (k * (M - 1)) + 1 / observed)
    return(pf(d1[1] * complete / design, k, df, lower.tail = FALSE))
  }
  imputation <- if (k * (M - 1) > 4) d1[3] else k * (M - 1) * (1 + 1 / r)^2
  within <- design * (1 + r)^2
  df <- 1 / (1 / imputation + 1 / (within - k + 1))
  capped <- min(df, design - k + 1)
  pf(d1[1] * (1 - (k - 1) / within) * qf(0.95, k, capped) / qf(0.95, k, df), k, capped, lower.tail = FALSE)
}

exact <- glm.control(1e-14, 100)
svy <- function(formula, s, family) eval(bquote(svyglm(.(as.formula(formula)), s, family = .(family), control = exact)))
softmax <- function(matrix, q) prop.table(exp(cbind(0, matrix %*% matrix(q, ncol = 2))), 1)

# survey has no multinomial model, so nnet fits it, and survey gives the variance of its scores.
multinomial <- function(right, s, outcome = "age") {
  d <- transform(s$variables, share = w / mean(w))
  model <- nnet::multinom(as.formula(paste(outcome, "~", right)), d, weights = share, reltol = 1e-16, abstol = 0, maxit = 1000, trace = FALSE, Hess = TRUE)
  x <- model.matrix(as.formula(paste("~", right)), d)
  influence <- cbind(residuals(model)[, 2] * x, residuals(model)[, 3] * x) %*% solve(model$Hessian) / mean(d$w)
  q <- setNames(c(t(coef(model))), rep(colnames(x), 2))
  c(found(q, vcov(svytotal(influence, s)), s), list(influence = influence))
}
models <- list(
  linear = function(right, s) of(svy(paste("y ~", right), s, gaussian()), s),
  logistic = function(right, s) of(svy(paste("sick ~", right), s, quasibinomial()), s),
  cox = function(right, s) {
    of(svycoxph(as.formula(paste("Surv(y, sick) ~", right)), s, control = coxph.control(1e-11, toler.chol = 1e-13)), s)
  },
  negative_binomial = function(right, s) {
    formula <- paste("I(visits^2) ~", right)
    theta <- suppressWarnings(MASS::glm.nb(formula, s$variables, weights = w, control = glm.control(1e-12, 200)))$theta
    of(svy(formula, s, MASS::negative.binomial(theta)), s)
  },
  ordinal = function(right, s) {
    size <- ncol(model.matrix(as.formula(paste("~", right)), s$variables)) + 1
    of(svyolr(as.formula(paste("age ~", right)), s, control = list(reltol = 1e-16, maxit = 1000, ndeps = rep(1e-5, size))), s)
  },
  multinomial = multinomial
)

new <- cbind(1, b = c(0, 1), c = c(0, 0), x = c(2, 4))
chances <- list(
  linear = function(q) c(new %*% q), logistic = function(q) c(new %*% q), negative_binomial = function(q) c(new %*% q),
  cox = function(q) c(new[, -1] %*% q),
  ordinal = function(q) qlogis(c(apply(cbind(0, plogis(outer(-c(new[, -1] %*% q[1:3]), q[4:5], "+")), 1), 1, diff))),
  multinomial = function(q) qlogis(c(t(softmax(new, q))))
)
backs <- list(linear = identity, logistic = plogis, negative_binomial = exp, cox = exp, ordinal = plogis, multinomial = plogis)

regression <- function(kind) {
  fit <- function(right, rows = identity) each(function(s) models[[kind]](right, rows(s)))
  main <- fit("group + x")
  curved <- fit("s1 + s2 + s3 + group")
  basis <- spline(c(1.2, 3, 4.8, 2))
  differences <- diag(1 + (kind == "multinomial")) %x% sweep(basis[1:3, ], 2, basis[4, ])
  figures <- list(
    levels = pooled(picked(main, "^group")),
    p_joint = if (kind != "multinomial") joint(picked(main, "^group")),
    trend = pooled(picked(fit("score + x"), "^score")),
    curve = pooled(combined(picked(curved, "^s[123]"), differences)),
    p_overall = joint(picked(curved, "^s[123]")),
    p_nonlinear = joint(picked(curved, "^s[23]")),
    predict = pooled(linearised(main, chances[[kind]]), backs[[kind]])[1:3]
  )
  within <- lapply(c("a", "b", "c"), function(g) fit("x + rare", function(s) subset(s, group == g)))
  figures$subgroups <- lapply(within, function(fits) pooled(picked(fits, "^x")))
  if (kind %in% c("linear", "logistic", "cox")) {
    crossed <- fit(if (kind == "cox") "x + rare + group:(x + rare) + strata(group)" else "group * (x + rare)")
    least <- min(unlist(lapply(within, sapply, `[[`, "df")))
    figures$p_interaction <- joint(lapply(picked(crossed, "^x:group|^group.:x"), modifyList, list(df = least)), scattered = FALSE)
  }
  figures
}

# A margin's influence is that of the covariates, and that of the coefficients through its gradient.
margins <- function(s, fit, predictions) {
  w <- s$variables$w
  average <- function(q) colSums(w * predictions(q)) / sum(w)
  influence <- sweep(predictions(fit$q), 2, average(fit$q)) / sum(w) + fit$influence %*% t(gradient(average, fit$q))
  found(average(fit$q), vcov(svytotal(influence, s)), s)
}
logistic_margins <- each(function(s) {
  d <- s$variables
  model <- svy("sick ~ group * rare + x", s, quasibinomial())
  x <- model.matrix(model); p <- fitted(model)
  fit <- list(q = coef(model), influence = ((d$sick - p) * x) %*% solve(crossprod(x, d$w * p * (1 - p) * x)))
  cells <- expand.grid(rare = 0:1, group = levels(d$group))
  margins(s, fit, function(q) sapply(1:6, function(j) {
    plogis(model.matrix(~ group * rare + x, transform(d, rare = cells$rare[j], group = cells$group[j])) %*% q)
  }))
})
multinomial_margins <- each(function(s) {
  margins(s, multinomial("rare + x", s, "group"), function(q) {
    cbind(softmax(cbind(1, 0, s$variables$x), q), softmax(cbind(1, 1, s$variables$x), q))
  })
})

mean_over <- function(statistic) rowMeans(rbind(sapply(designs, statistic)))
by_sick <- function(statistic) lapply(0:1, function(g) mean_over(function(s) statistic(subset(s, sick == g))))
smd <- function(means, covariances) {
  gap <- means[[1]] - means[[2]]
  sqrt(c(gap %*% solve((covariances[[1]] + covariances[[2]]) / 2, gap)))
}
means <- by_sick(function(s) coef(svymean(~y, s)))
variances <- by_sick(function(s) coef(svyvar(~y, s)))
shares <- by_sick(function(s) coef(svymean(~group, s)))
equal_in <- function(outcome, by, rows = identity) joint(picked(each(function(s) {
  s <- rows(s)
  result <- of(svy(paste(outcome, "~ factor(", by, ")"), s, gaussian()), s)
  if (outcome == "y") result$df <- min(sapply(split(seq_len(nrow(s)), s$variables[[by]]), function(i) degf(s[i, ])))
  result
}), "^factor"), scattered = outcome != "y")
with_ranks <- function(s) {
  d <- s$variables
  update(s, rank = sapply(d$visits, function(v) sum(d$w * ((d$visits < v) + (d$visits == v) / 2))) / sum(d$w))
}
first <- designs[[1]]
untied <- svyranktest(untied ~ sick, first)
table_one <- list(
  mean = unlist(means), variance = unlist(variances), smd_mean = smd(means, variances),
  share = unlist(shares),
  smd_levels = smd(lapply(shares, `[`, -1), lapply(shares, function(p) (diag(p) - p %o% p)[-1, -1])),
  count = unlist(by_sick(function(s) table(s$variables$group))),
  quartiles = unlist(by_sick(function(s) coef(svyquantile(~x, s, c(0.5, 0.25, 0.75), ci = FALSE)))),
  p_mean = sapply(c("sick", "group"), equal_in, outcome = "y"),
  p_rank = sapply(c("sick", "group"), equal_in, outcome = "rank", rows = with_ranks),
  # svyranktest takes one from the design's df.
  p_svyranktest = 2 * pt(-abs(unname(untied$statistic)), degf(first))
)

counts <- each(function(s) of(svytotal(~group, s), s))
per_100 <- combined(counts, diag(100 / c(900, 1500, 2000)))
results <- list(
  regressions = sapply(names(models), regression, simplify = FALSE),
  margins = pooled(logistic_margins)[1:3],
  risk_ratios = pooled(linearised(logistic_margins, function(q) log(q[3:6] / q[1:2])), exp),
  multinomial_margins = pooled(multinomial_margins)[1:3],
  table_one = table_one,
  rates = pooled(linearised(per_100, log), exp)[1:3],
  versions = sapply(c("survey", "survival", "mice", "mitml", "nnet", "MASS"), function(p) as.character(packageVersion(p)), simplify = FALSE)
)
write_json(results, "manuscript.json", digits = I(12), auto_unbox = TRUE, null = "null", pretty = TRUE)
