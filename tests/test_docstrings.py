"""Every public name says what it takes and gives, and every example in a docstring runs."""

import doctest
import importlib
import inspect
from pathlib import Path

import pytest

import qadv_qiskit as qa

PACKAGE = Path(qa.__file__).parent
WITH_EXAMPLES = sorted(
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    for path in PACKAGE.rglob("*.py")
    if ">>> " in path.read_text("utf-8")
)


@pytest.mark.parametrize("name", qa.__all__)
def test_a_public_name_is_documented(name):
    thing = getattr(qa, name)
    wanted = ["Example:"]
    if inspect.isfunction(thing):
        returns = inspect.signature(thing).return_annotation not in (None, "None")
        wanted += ["Args:", "Raises:", *["Returns:"] * returns]
    assert [section for section in wanted if section not in thing.__doc__] == []


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_run(name):
    for library in ("torch", "pennylane"):
        if f">>> import {library}" in (PACKAGE.parent / f"{name.replace('.', '/')}.py").read_text(
            "utf-8"
        ):
            pytest.importorskip(library)
    failed, attempted = doctest.testmod(importlib.import_module(name), optionflags=doctest.ELLIPSIS)
    assert attempted and not failed
