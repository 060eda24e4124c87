"""Python programs that a test starts, signals and reads the output of."""

import subprocess
import sys

from tests.support.naming import unique
from tests.support.waiting import wait_until


class Program:
    def __init__(self, arguments, log_file, **options):
        self._command = [sys.executable, *map(str, arguments)]
        self._log_file, self._options = log_file, options
        self.start()

    def start(self):
        with self._log_file.open("ab") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log, **self._options)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def log(self):
        return self._log_file.read_text()

    def wait_for(self, text, times=1):
        wait_until(lambda: self.log().count(text) >= times, 60, message=self.log)

    def status(self):
        return self.process.wait(60)


class Programs:
    """Runs programs as clients of `server`, by default in `folder`, and kills them at the end."""

    def __init__(self, server, folder):
        self.folder = folder
        self._server, self._started = server, []

    def start(self, *arguments, cwd=None, server=None, **variables):
        environment = (server or self._server).client_env() | variables
        log_file = self.folder / f"{unique('program')}.log"
        self._started.append(Program(arguments, log_file, cwd=cwd or self.folder, env=environment))
        return self._started[-1]

    def close(self):
        for program in self._started:
            program.kill()
