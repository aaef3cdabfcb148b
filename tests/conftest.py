import os
from pathlib import Path

from hypothesis import settings

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests already run in as many processes as there are cores
os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])  # for the commands that tests run elsewhere

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")
