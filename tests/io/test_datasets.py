import gzip
import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

import qadv_qiskit as qa
from qadv_qiskit.io import datasets


@pytest.fixture
def mirror(monkeypatch, tmp_path):
    """Serves a tiny data set as MNIST, after a mirror that lacks it. Yields its folder."""
    folder = tmp_path / "served"
    folder.mkdir()
    images = np.array([0x803, 3, 2, 2], ">u4").tobytes() + bytes(range(0, 240, 20))
    labels = np.array([0x801, 3], ">u4").tobytes() + bytes([7, 2, 7])
    for name, content in zip(datasets.FILES, [images, labels] * 2, strict=True):
        (folder / f"{name}.gz").write_bytes(gzip.compress(content))
    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    )
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/"
    monkeypatch.setitem(datasets.MIRRORS, "mnist", (f"{url}gone/", url))
    monkeypatch.setitem(
        datasets.MD5, "mnist", [hashlib.md5(c).hexdigest() for c in (images, labels)] * 2
    )
    monkeypatch.setenv("QADV_DATA_DIR", "cache")
    yield folder
    server.shutdown()
    server.server_close()


def test_files_are_downloaded_once_and_checked(mirror):
    X, y, _, _ = qa.load_dataset("MNIST", classes=[7])
    np.testing.assert_allclose(X * 255, [[0, 20, 40, 60], [160, 180, 200, 220]])
    assert y.tolist() == [7, 7]
    for path in mirror.iterdir():
        path.unlink()
    assert len(qa.load_dataset("mnist")[2]) == 3
    Path("cache/mnist", f"{datasets.FILES[0]}.gz").write_bytes(b"cut short")
    with pytest.raises(ValueError, match="is damaged"):
        qa.load_dataset("mnist")


def test_a_wrong_download_is_not_kept_and_the_error_says_what_to_put_where(mirror):
    (mirror / f"{datasets.FILES[0]}.gz").write_bytes(gzip.compress(b"something else"))
    with pytest.raises(
        qa.QadvError, match=r"checksum is wrong.*Put these files in cache.mnist: train-images"
    ):
        qa.load_dataset("mnist")
    assert not Path("cache").exists()


def test_digits():
    X, y, X_test, y_test = qa.load_dataset("digits")
    assert (len(X) + len(X_test), X.min(), X.max()) == (1797, 0, 1)
    assert set(y) == set(y_test) == set(range(10))
    with pytest.raises(ValueError, match="classes must be among"):
        qa.load_dataset("digits", classes=(0, 11))
    with pytest.raises(ValueError, match="Did you mean 'mnist'"):
        qa.load_dataset("minst")


def test_fashion_mnist(data_folder):
    X, _, X_test, _ = qa.load_dataset(
        "fashion-mnist", classes=(0, 1), data_dir=data_folder("fashion-mnist").parent
    )
    assert (X.shape, X_test.shape) == ((12_000, 784), (2_000, 784))
