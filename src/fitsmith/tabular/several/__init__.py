"""Several targets: one search, one set of features and one file, with a blend for each target."""
