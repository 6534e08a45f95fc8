"""A folder served over HTTP on loopback.

It is a process of its own, because the proxy refuses every port of hostd's process.
"""

import asyncio
import sys
from contextlib import asynccontextmanager

_SERVER = """
import http.server, sys

class Handler(http.server.SimpleHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{self.requestline}\\n{self.headers}".encode() + body)

    def log_message(self, *_):
        pass

http.server.ThreadingHTTPServer.request_queue_size = 128
server = http.server.ThreadingHTTPServer((sys.argv[1], 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""


@asynccontextmanager
async def serve_site(folder, host="127.0.0.1"):
    """Gives its port. It answers a POST with the whole request."""
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-I", "-c", _SERVER, host, cwd=folder, stdout=asyncio.subprocess.PIPE
    )
    try:
        yield int(await process.stdout.readline())
    finally:
        process.kill()
        await process.wait()
