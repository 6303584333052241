"""Running a user's script in a process of its own, with loopback as its only network."""

import os
import subprocess
import sys
from pathlib import Path

_OPENING = """
import numpy as np
import qadv_qiskit as qa
from tests import loopback, reference

loopback.guard()
MODEL = reference.amplitude_model(2)
"""


def write(text):
    """Workers that do not fork must call `loopback.guard()` themselves."""
    Path("script.py").write_text(_OPENING + text)


def start(**options):
    root = {"PYTHONPATH": str(Path(__file__).parents[3]), "OMP_NUM_THREADS": "1"}
    return subprocess.Popen([sys.executable, "script.py"], env=os.environ | root, **options)
