"""ROC, confidence intervals, controls, the verdict and calibration."""
