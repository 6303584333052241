"""The versions that a published result names."""

from importlib.metadata import version

from qadv_qiskit import __version__


def versions() -> dict[str, str]:
    """Of the packages on which results depend."""
    others = ("qiskit", "qiskit-aer", "qiskit-ibm-runtime", "numpy", "scikit-learn")
    return {"qadv_qiskit": __version__, **{name: version(name) for name in others}}
