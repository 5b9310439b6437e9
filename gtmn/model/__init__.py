"""The networks: GTMES2S and the meta-word predictors."""
