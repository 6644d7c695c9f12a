"""Saved predictions to numbers. The official metrics are public here."""

from surg.metrics.skill import quadratic_kappa
from surg.metrics.workflow import cvs_ap, one_of_metrics, phase_f1, triplet_ap

__all__ = ["cvs_ap", "one_of_metrics", "phase_f1", "quadratic_kappa", "triplet_ap"]
