"""Split an interaction log into train and test, and build baselines and ALS models from the training rows."""
