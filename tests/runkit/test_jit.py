import os
import subprocess
import sys
from pathlib import Path

NOTICE = "Compiling (first run only)...\n"
MIDDLE = """
from runkit.jit import kernel
import constants

@kernel
def scaled(x):
    return constants.SCALE * x
"""
TOP = """
from runkit.jit import kernel
from middle import scaled

@kernel
def answer(x):
    return later(x) + 1

@kernel
def later(x):
    return scaled(x)

print(answer(10))
"""


def run(folder, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    variables = inherited | {"PYTHONPATH": str(Path(__file__).parents[2]), **variables}
    done = subprocess.run([sys.executable, "-B", "top.py"], cwd=folder, env=variables, capture_output=True, text=True)
    return done.stdout.strip(), done.stderr


def write(folder):
    for name, text in {"constants.py": "SCALE = 2", "middle.py": MIDDLE, "top.py": TOP}.items():
        (folder / name).write_text(text)


def test_the_cache_is_used_until_another_file_changes(tmp_path):
    write(tmp_path)
    assert run(tmp_path) == ("21", NOTICE)
    assert run(tmp_path) == ("21", "")
    (tmp_path / "constants.py").write_text("SCALE = 3")
    assert run(tmp_path) == ("31", NOTICE)
    (tmp_path / "middle.py").write_text(MIDDLE.replace("* x", "+ x"))
    assert run(tmp_path) == ("14", NOTICE)


def test_nowhere_to_cache(tmp_path):
    write(tmp_path)
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # a file in a folder's place stops even root
    printed, notice = run(tmp_path, HOME=str(blocked), XDG_CACHE_HOME=str(blocked))
    assert printed == "21"
    assert "NUMBA_CACHE_DIR" in notice
