"""`python -m`, `dvc` and `hvna` as forks of a process that has imported the libraries already.

A small study's run is mostly seventeen imports of pandas and torch. hvna itself is not loaded
beforehand, so each command still runs the code of its own folder.
"""

import atexit
import gc
import json
import os
import runpy
import socket
import socketserver
import subprocess
import sys
import tempfile
import traceback
from functools import cache
from importlib import import_module
from pathlib import Path

LIBRARIES = """
    cv2 dvc.cli dvc.repo.experiments.run dvc.repo.reproduce h5py jinja2 matplotlib.figure
    matplotlib.backends.backend_pdf pandas pyarrow.parquet pydantic.main rich.progress scipy.io
    scipy.ndimage scipy.optimize scipy.special torch._dynamo typer
"""
# It hands its folder, variables and streams to the server, and ends as the command does.
CLIENT = """#!{python} -S
import json, os, socket, sys
with socket.socket(socket.AF_UNIX) as server:
    server.connect({address!r})
    socket.send_fds(server, [b"."], [0, 1, 2])
    server.sendall(json.dumps([sys.argv, os.getcwd(), dict(os.environ)]).encode() + b"\\n")
    sys.exit(int(server.recv(8) or 1))
"""


@cache
def warm_commands():
    """A folder to put first on the PATH. The server ends with this process."""
    folder = tempfile.TemporaryDirectory()
    address = f"{folder.name}/socket"
    for name in ("python", "dvc", "hvna"):
        Path(folder.name, name).write_text(CLIENT.format(python=sys.executable, address=address))
        Path(folder.name, name).chmod(0o755)
    server = subprocess.Popen([sys.executable, "-P", __file__, address], stdout=subprocess.PIPE)
    atexit.register(lambda: (server.kill(), folder.cleanup()))
    assert server.stdout.readline()
    return folder.name


def run_command(name, *arguments):
    if name != "python":
        sys.argv = [name, *arguments]
        runpy.run_path(str(Path(sys.executable).with_name(name)), run_name="__main__")
        return
    sys.path.insert(0, str(Path.cwd()))
    flag, program, *sys.argv[1:] = arguments
    if flag == "-m":
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        exec(program, {})


class Command(socketserver.StreamRequestHandler):
    def handle(self):
        for number, stream in enumerate(socket.recv_fds(self.request, 1, 3)[1]):
            os.dup2(stream, number)
        (path, *arguments), folder, variables = json.loads(self.rfile.readline())
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(variables)
        status = 0
        try:
            run_command(Path(path).name, *arguments)
        except SystemExit as end:
            if not isinstance(status := end.code or 0, int):
                print(status, file=sys.stderr)
                status = 1
        except Exception:
            traceback.print_exc()
            status = 1
        sys.stdout.flush()
        self.wfile.write(b"%d" % status)


class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    pass


if __name__ == "__main__":
    for library in LIBRARIES.split():
        import_module(library)
    gc.freeze()
    sys.dont_write_bytecode = False
    with Server(sys.argv[1], Command) as server:
        print("Ready", flush=True)
        server.serve_forever()
