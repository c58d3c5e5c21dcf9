# Replaces a file by its imputations, stacked: Rscript population.R FILE METHOD M SEED
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[1], na.strings = "", stringsAsFactors = TRUE)
imputed <- mice::mice(data, m = as.integer(arguments[3]), seed = as.integer(arguments[4]),
                      method = if (arguments[2] != "default") arguments[2], printFlag = FALSE)
write.csv(mice::complete(imputed, "long"), arguments[1], row.names = FALSE)
