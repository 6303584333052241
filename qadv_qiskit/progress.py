"""Progress bars. They are plain text, which Jupyter shows with no widgets installed."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def tracked(items: Iterable[Item], label: str, progress: bool | None) -> Iterable[Item]:
    """`items`, with a bar. With None, only on a terminal or in a notebook, and after a second."""
    if progress is None and "ipykernel" not in sys.modules:
        return tqdm(items, label, disable=None, leave=False, delay=1)
    return tqdm(items, label, disable=progress is False, leave=False, delay=progress is None)
