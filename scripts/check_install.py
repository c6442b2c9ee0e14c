"""Install the package as a user would, in clean environments outside the checkout, and use it."""

import argparse
import os
import subprocess
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = "Scripts" if os.name == "nt" else "bin"
WRITE_DATA = """
from pathlib import Path
from PIL import Image
from sklearn.datasets import load_digits, load_wine

load_wine(as_frame=True).frame.to_csv("wine.csv", index=False)
digits = load_digits(n_class=2)
for index in range(40):
    folder = Path("digits", str(digits.target[index]))
    folder.mkdir(parents=True, exist_ok=True)
    Image.fromarray((15 * digits.images[index]).astype("uint8")).save(folder / f"{index}.png")
"""
NO_TORCH = "import importlib.util as u; assert not u.find_spec('torch'), 'the core brought torch'"


class Environment:
    def __init__(self, folder):
        venv.create(folder, with_pip=True)
        self.folder = folder

    def run(self, program, *arguments, cwd=None):
        print("+", program, str(arguments[0]).strip().splitlines()[0], *arguments[1:], flush=True)
        command = [self.folder / PROGRAMS / program, *arguments]
        subprocess.run(command, cwd=cwd or self.folder, check=True)

    def use_core(self):
        self.run("python", "-c", NO_TORCH)
        self.run("python", "-c", WRITE_DATA)
        self.run("unshortcut", "demo")
        self.run("unshortcut", "audit", "wine.csv")
        self.run("unshortcut", "fit", "wine.csv", "--holdout", "0.3", "-o", "wine.model")


def check_installs(scratch):
    from_git = Environment(scratch / "git")
    from_git.run("pip", "install", "-q", f"git+{ROOT.as_uri()}")
    from_git.use_core()

    from_wheel = Environment(scratch / "wheel")
    from_wheel.run("pip", "wheel", "-q", "--no-deps", "-w", scratch, ROOT)
    (wheel,) = scratch.glob("*.whl")
    from_wheel.run("pip", "install", "-q", wheel)
    from_wheel.use_core()
    from_wheel.run("pip", "install", "-q", "--no-compile", f"{wheel}[vision]")
    from_wheel.run("unshortcut", "fit", "digits", "--holdout", "0.3", "-o", "digits.model")


def check_lowest(scratch):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [name for extra in project["optional-dependencies"].values() for name in extra]
    pins = {name.replace(">=", "==") for name in project["dependencies"] + extras if ">=" in name}
    lowest = Environment(scratch / "lowest")
    lowest.run("pip", "install", "-q", "--no-compile", f"{ROOT}[all,dev]", *sorted(pins))
    lowest.run("pytest", "-q", "-n", "auto", "--maxprocesses", "4", "--dist", "worksteal", cwd=ROOT)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lowest", action="store_true", help="test the declared lower bounds")
    check = check_lowest if parser.parse_args().lowest else check_installs
    with tempfile.TemporaryDirectory() as folder:
        check(Path(folder))
    print("All checks passed.")
