"""The gradient attack as a certifier. It proves nothing, and breaks rows cheaply."""

import numpy as np

from qadv_qiskit.certificates.problem import Findings, Problem
from qadv_qiskit.engines.factory import EXACT
from qadv_qiskit.search.effort import Effort
from qadv_qiskit.search.goal import Goal
from qadv_qiskit.search.search import Search
from qadv_qiskit.search.target import ModelTarget


class GradientAttack:
    """Projected gradient ascent, at its usual effort."""

    def applies(self, problem: Problem) -> bool:
        return problem.model.encoding.is_state or not problem.threat.needs_states

    def decide(self, problem: Problem) -> Findings:
        target, random = ModelTarget(problem.model, EXACT), np.random.default_rng(problem.seed)
        effort = Effort.usual(target, problem.threat)
        search = Search(target, problem.threat, random, effort, stop_early=True)
        examples = search.examples(problem.rows, Goal(problem.targets))
        return Findings(np.zeros(len(problem), bool), problem.is_wrong(examples), examples)
