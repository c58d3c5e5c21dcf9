"""Running an analysis over the domains and imputations of a survey."""
