"""A real Caddy on loopback that ends TLS and passes everything to one port."""

import asyncio
import os
from contextlib import asynccontextmanager

from support.rooms import PATIENCE

# With its own certificate and these options, Caddy asks no authority and installs no root.
_CADDYFILE = """{{
    admin off
    auto_https off
    skip_install_trust
    servers {{
        protocols h1 h2
    }}
}}
:{port} {{
    bind 127.0.0.1
    tls {tls.certificate} {tls.key}
    reverse_proxy 127.0.0.1:{upstream}
}}
"""


@asynccontextmanager
async def caddy(folder, port, upstream, tls):
    config = folder / "Caddyfile"
    config.write_text(_CADDYFILE.format(port=port, upstream=upstream, tls=tls))
    homes = dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"), str(folder))
    process = await asyncio.create_subprocess_exec(
        "caddy", "run", "--config", config, env=os.environ | homes, stderr=asyncio.subprocess.PIPE
    )
    try:
        async with asyncio.timeout(PATIENCE):
            said = b""
            while b"serving initial configuration" not in said:
                line = await process.stderr.readline()
                assert line, said
                said += line
        yield
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()
