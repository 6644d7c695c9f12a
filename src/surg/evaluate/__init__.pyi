from .skill.metrics import quadratic_kappa as quadratic_kappa
from .results import evaluate_runs as evaluate_runs
from .workflow.metrics import phase_f1 as phase_f1
from .workflow.metrics import triplet_ap as triplet_ap
