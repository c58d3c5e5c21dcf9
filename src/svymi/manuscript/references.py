"""The works that the methods paragraph may cite, each by the key that it is cited as."""

REFERENCES = {
    "Barnard and Rubin 1999": (
        "Barnard J, Rubin DB. Small-sample degrees of freedom with multiple imputation. "
        "Biometrika 1999;86:948-955."
    ),
    "Bartlett et al. 2015": (
        "Bartlett JW, Seaman SR, White IR, Carpenter JR. Multiple imputation of covariates by "
        "fully conditional specification: accommodating the substantive model. Stat Methods Med "
        "Res 2015;24:462-487."
    ),
    "Binder 1983": (
        "Binder DA. On the variances of asymptotically normal estimators from complex surveys. "
        "Int Stat Rev 1983;51:279-292."
    ),
    "Binder 1992": (
        "Binder DA. Fitting Cox's proportional hazards models from survey data. Biometrika "
        "1992;79:139-147."
    ),
    "Deville and Särndal 1992": (
        "Deville JC, Särndal CE. Calibration estimators in survey sampling. J Am Stat Assoc "
        "1992;87:376-382."
    ),
    "Graubard and Korn 1999": (
        "Graubard BI, Korn EL. Predictive margins with survey data. Biometrics 1999;55:652-659."
    ),
    "Korn and Graubard 1998": (
        "Korn EL, Graubard BI. Confidence intervals for proportions with small expected number of "
        "positive counts estimated from survey data. Surv Methodol 1998;24:193-201."
    ),
    "Reiter et al. 2006": (
        "Reiter JP, Raghunathan TE, Kinney SK. The importance of modeling the sampling design in "
        "multiple imputation for missing data. Surv Methodol 2006;32:143-149."
    ),
    "Rubin 1987": (
        "Rubin DB. Multiple Imputation for Nonresponse in Surveys. New York: Wiley; 1987."
    ),
    "van Buuren 2007": (
        "van Buuren S. Multiple imputation of discrete and continuous data by fully conditional "
        "specification. Stat Methods Med Res 2007;16:219-242."
    ),
    "von Hippel and Bartlett 2021": (
        "von Hippel PT, Bartlett JW. Maximum likelihood multiple imputation: faster imputations "
        "and consistent standard errors without posterior draws. Stat Sci 2021;36:400-420."
    ),
    "Woodruff 1952": (
        "Woodruff RS. Confidence intervals for medians and other position measures. J Am Stat "
        "Assoc 1952;47:635-646."
    ),
}
