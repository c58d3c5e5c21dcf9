# R's side of the workloads. It prints the seconds for the whole job: Rscript peers.R JOB FILE
suppressMessages({library(mice); library(survey); library(mitools)})
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[2], na.strings = "", stringsAsFactors = TRUE)
seconds <- function(work) system.time(work)[["elapsed"]]
simulated_design <- function() svydesign(~psu, strata = ~stratum, weights = ~w, data = data)

# mice's defaults make 20 imputations in 100 sweeps. Two are timed, and one analysis of 20.
namcs <- function() {
  columns <- c("race", "ethnicity", "payment", "tobacco", "time_md", "bp_systolic", "n_chronic",
               "diabetes", "age", "sex", "region", "msa", "specialty", "n_meds")
  data$diabetes <- factor(data$diabetes)
  imputing <- seconds(chain <- mice(data[columns], m = 1, maxit = 2, printFlag = FALSE, seed = 1))
  completed <- imputationList(list(cbind(complete(chain), data[c("cstratm", "cpsum", "patwt")])))
  analysing <- seconds({
    design <- svydesign(~cpsum, strata = ~cstratm, weights = ~patwt, data = completed, nest = TRUE)
    with(design, svyby(~race, ~specialty, svymean))
    with(design, svyglm(diabetes ~ race + tobacco + age + sex, family = quasibinomial()))
  })
  50 * imputing + 20 * analysing
}

cat(switch(arguments[1],
  namcs = namcs(),
  numeric = 10 * seconds(mice(data, m = 2, printFlag = FALSE, seed = 1)),
  means = 20 * seconds(svyby(~y, ~domain, simulated_design(), svymean, deff = "replace")),
  model = 20 * seconds(svyglm(event ~ x1 + x2 + x3 + x4 + x5, simulated_design(), family = quasibinomial()))
), "\n")
