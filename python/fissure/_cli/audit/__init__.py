"""Judging the judge: labels, measures of agreement with them, and calibration."""
