"""Models, preprocessing and scores that studies and estimators share."""
