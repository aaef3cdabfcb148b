"""A GTP engine for tests: `mock_engine.py LOG ANSWER...` logs each command, and gives these answers to genmove.

The last answer repeats. Some are faults: hang, die, babble and flood. After "cleanup", the rest answer that command.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

log, *script = sys.argv[1:]
cleans = "cleanup" in script
moves = script[: script.index("cleanup")] if cleans else script


def note(text):
    with Path(log).open("a") as file:
        print(text, file=file)


note(f"pid {os.getpid()}")
for line in sys.stdin:
    note(line.strip())
    command, answer = line.split()[0], ""
    if command == "genmove":
        answer = moves.pop(0) if len(moves) > 1 else moves[0]
    elif command == "kgs-genmove_cleanup":
        answer = script[-1]
    elif command == "list_commands" and cleans:
        answer = "undo\nkgs-genmove_cleanup"
    elif command == "name":
        answer = "Mock"
    if answer == "hang":
        note(f"pid {subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(60)']).pid}")
        time.sleep(60)
    if answer == "die":
        sys.exit("out of stones")
    if answer == "flood":
        print("= " + "x\n" * 10**6)
    print("thinking..." if answer == "babble" else f"= {answer}\r\n\r", flush=True)
