import os
import subprocess
import sys

import numpy as np

import unshortcut


def test_redirected_predictions_are_utf8_whatever_the_console_s_code_page(tmp_path):
    X = np.random.default_rng(0).normal(size=(40, 2))
    np.savez(tmp_path / "rows.npz", X=X, y=np.where(X[:, 0] > 0, "猫", "собака"))
    model = unshortcut.fit(tmp_path / "rows.npz", output=tmp_path / "m")
    np.save(tmp_path / "new.npy", X)
    command = [sys.executable, "-m", "unshortcut", "predict", tmp_path / "m", tmp_path / "new.npy"]
    written = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    lines = written.decode().splitlines()[1:]
    assert all(
        label in line.split(",") for label, line in zip(model.predict(X), lines, strict=True)
    )
