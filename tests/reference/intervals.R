# Intervals of quantiles, standardised proportions and counts. From this folder:
#   Rscript intervals.R > intervals.json
suppressMessages(library(survey))

# Simulated, by a formula that the tests repeat.
row <- 0:359
people <- data.frame(
  stratum = row %/% 45, psu = row %/% 15 %% 3, w = 1 + row %% 7,
  age = c("a", "b", "c")[1 + row %% 11 %% 3]
)
people$percent <- 100 * ((row * 37) %% 101 / 101)^3
people$sick <- as.numeric((row %/% 5 * 13) %% 17 < c(a = 1, b = 4, c = 14)[people$age])
people$rare <- as.numeric(row %% 50 == 0)
design <- svydesign(~psu, strata = ~stratum, weights = ~w, nest = TRUE, data = people)

woodruff <- function(d, alpha) {
  unname(svyquantile(~percent, d, c(0.3, 0.5, 0.7), alpha = alpha)$percent[, 1:3])
}

# NCHS's effective sample size for a standardised proportion, in Korn and Graubard's limits.
shares <- c(0.5, 0.3, 0.2)
standardised <- svymean(~sick, svystandardize(design, ~age, ~1, shares))
by_age <- coef(svyby(~sick, ~age, design, svymean))
n <- nrow(people)
effective <- n * sum(shares^2 * by_age * (1 - by_age) / table(people$age)) / vcov(standardised)[1]
size <- min(n, effective * (qt(0.975, n - 1) / qt(0.975, degf(design)))^2)
events <- size * coef(standardised)

count <- svytotal(~rare, design)
log_count <- svycontrast(count, quote(log(rare)))

cat(jsonlite::toJSON(list(
  quantiles = woodruff(design, 0.05),
  quantiles_90 = woodruff(design, 0.1),
  domain_quantiles = woodruff(subset(design, w == 3), 0.05),
  standardised = unname(c(
    coef(standardised),
    qbeta(0.025, events, size - events + 1), qbeta(0.975, events + 1, size - events)
  )),
  count = unname(c(coef(count), exp(confint(log_count, df = degf(design)))))
), digits = 12, pretty = TRUE), "\n")
