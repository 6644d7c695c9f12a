from .results import evaluate_runs as evaluate_runs
from .skill.metrics import quadratic_kappa as quadratic_kappa
from .workflow.metrics import cvs_ap as cvs_ap
from .workflow.metrics import phase_f1 as phase_f1
from .workflow.metrics import triplet_ap as triplet_ap
