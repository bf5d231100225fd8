"""`copilot_hook.py PROGRAM` denies copilot's viewing of a .env file, unless the program prints it.

Copilot reads in its working directory without asking, and a hook cannot make it ask over ACP.
"""

import json
import os
import subprocess
import sys

if __name__ == "__main__":
    call = json.load(sys.stdin.buffer)
    arguments = call["toolArgs"]
    given = (json.loads(arguments) if isinstance(arguments, str) else arguments)["path"]
    path = os.path.realpath(os.path.join(call["cwd"], os.path.expanduser(given)))
    if f"{os.path.basename(path).lower()}.".startswith(".env.") and os.path.isfile(path):
        printed = subprocess.run([sys.argv[1], path], input=b"open", capture_output=True).stdout
        if not printed:
            reason = "It is a .env file that git does not track."
            print(json.dumps({"permissionDecision": "deny", "permissionDecisionReason": reason}))
