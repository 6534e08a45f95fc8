"""Skills as folders, archives and repositories."""

import io
import socketserver
import subprocess
import tarfile
import threading
import zipfile
from contextlib import contextmanager


def manifest(name="pdf", description="Fill in forms", body="Use the template."):
    return f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"


def folder(path, files):
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def zipped(path, files, links=()):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
        for name, target in dict(links).items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o120777 << 16
            archive.writestr(entry, str(target))
    return path


def tarred(path, files, links=(), packing="gz"):
    with tarfile.open(path, f"w:{packing}") as archive:
        for name, target in dict(links).items():
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, str(target)
            archive.addfile(entry)
        for name, content in files.items():
            data = content if isinstance(content, bytes) else content.encode()
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return path


def git(path, *arguments):
    who = ("-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false")
    subprocess.run(["git", "-C", path, *who, *arguments], check=True, capture_output=True)


def repository(path):
    for arguments in (("init", "-b", "main"), ("add", "-A"), ("commit", "-m", "skills")):
        git(path, *arguments)
    return path


@contextmanager
def git_server(root):
    """git's own daemon, on loopback. It has `url`, and counts its `visits`."""

    class Visit(socketserver.BaseRequestHandler):
        def handle(self):
            server.visits += 1
            daemon = ["git", "daemon", "--inetd", "--export-all", f"--base-path={root}"]
            subprocess.run(daemon, stdin=self.request, stdout=self.request, check=False)

    with socketserver.TCPServer(("127.0.0.1", 0), Visit) as server:
        server.visits, server.url = 0, f"git://127.0.0.1:{server.server_address[1]}"
        thread = threading.Thread(target=server.serve_forever, args=(0.02,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
