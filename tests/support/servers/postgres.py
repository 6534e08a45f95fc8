"""A real PostgreSQL on a Unix socket, from the programs that Debian's package installs."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

PASSWORD = "hunter2-secret"
_FAST = ("fsync=off", "shared_buffers=16MB", "autovacuum=off")


class Postgres:
    def __init__(self, folder, settings):
        self._folder, self._settings = folder, settings
        # It refuses to run as root.
        self._as = {"cwd": folder} | ({"user": "nobody"} if os.geteuid() == 0 else {})
        if "user" in self._as:
            shutil.chown(folder, "nobody")
        (folder / "password").write_text(PASSWORD)
        (folder / "password").chmod(0o644)
        options = ("-U", "moothall", "--pwfile", "password", "-A", "password", "-E", "UTF8")
        initdb = (_program("initdb"), *options, "--no-locale", "--no-sync", "data")
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **self._as)

    def start(self):
        log = self._folder / "log"
        settings = [f"--{each}" for each in self._settings]
        command = (_program("postgres"), "-D", "data", "-h", "", "-k", self._folder, *settings)
        with log.open("w") as file:
            self._process = subprocess.Popen(command, stderr=file, **self._as)
        while "ready to accept connections" not in (said := log.read_text()):
            assert self._process.poll() is None, said
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(0.02)

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    def new_database(self):
        """Its address."""
        name = f"d{secrets.token_hex(6)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, name):
        return f"postgresql://moothall:{PASSWORD}@/{name}?host={self._folder}"


@contextmanager
def running_postgres(settings=_FAST):
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(folder), settings)
        server.start()
        try:
            yield server
        finally:
            server.stop()


def _program(name):
    return shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
