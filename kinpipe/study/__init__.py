"""Operations on a study: creation, upgrade, comparison, erasure and data set checks."""
