"""When the package is built or installed: compiles `proto/`, and bundles the browser client.

Run as a script, it writes `proto/` as a descriptor set to the path given. With `--web` in place
of a path, it bundles the browser client again.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, duration_pb2, field_mask_pb2, timestamp_pb2
from grpc_tools import protoc
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from protovalidate._gen.buf.validate import validate_pb

ROOT = Path(__file__).parent
STUBS = ROOT / "lib/moothall/v1"
RULES = "buf/validate/validate.proto"
WEB = ROOT / "clients/web"
BUNDLE = ROOT / "services/relay/moothall_relay/web"
OLDEST_NODE = 20


def _imports() -> bytes:
    """The files that ours import. No wheel ships protovalidate's as source."""
    files = descriptor_pb2.FileDescriptorSet()
    for module in (descriptor_pb2, duration_pb2, field_mask_pb2, timestamp_pb2):
        module.DESCRIPTOR.CopyToProto(files.file.add())
    files.file.add().ParseFromString(validate_pb.desc().proto.to_binary())
    return files.SerializeToString()


def _protoc(*arguments: str) -> None:
    sources = sorted(str(path) for path in (ROOT / "proto").rglob("*.proto"))
    with tempfile.NamedTemporaryFile() as imports:
        imports.write(_imports())
        imports.flush()
        search = [f"--descriptor_set_in={imports.name}", f"--proto_path={ROOT / 'proto'}"]
        if protoc.main(["protoc", *search, *arguments, *sources]):
            raise RuntimeError("proto/ does not compile")


def write_stubs() -> None:
    with tempfile.TemporaryDirectory() as folder:
        _protoc(f"--python_out={folder}", f"--pyi_out={folder}", RULES)
        shutil.rmtree(STUBS, ignore_errors=True)
        STUBS.mkdir()
        (STUBS / "__init__.py").touch()
        for stub in Path(folder).rglob("*_pb2.py*"):
            # The rules' stub moves in with ours, so that we claim no top-level `buf` package.
            code = stub.read_text(encoding="utf-8")
            code = re.sub(r"(?m)^from buf\.validate import", "from moothall.v1 import", code)
            code = code.replace("'buf.validate.validate_pb2'", "'moothall.v1.validate_pb2'")
            (STUBS / stub.name).write_text(code, encoding="utf-8")
    # The stubs drop the comments, which `/openapi.json` shows.
    _protoc(f"--descriptor_set_out={STUBS / 'source.binpb'}", "--include_source_info")


def write_descriptors(path: Path) -> None:
    _protoc(f"--descriptor_set_out={path}", "--include_imports", "--include_source_info")


def _has_node() -> bool:
    if not (shutil.which("npm") and shutil.which("node")):
        return False
    version = subprocess.run(["node", "--version"], capture_output=True, text=True).stdout
    major = re.match(r"v(\d+)", version)
    return major is not None and int(major[1]) >= OLDEST_NODE


def _warn(problem: str) -> None:
    print(
        f"warning: the browser client {problem}, and is left out. "
        "Links will work with `moothall join` only.",
        file=sys.stderr,
    )


def _run_in_web(*command: str | Path) -> None:
    subprocess.run(command, cwd=WEB, stdin=subprocess.DEVNULL, check=True)


def _install_packages(*, tools: bool) -> None:
    """Unless they are there. `tools` adds what linting and testing need."""
    stamp = WEB / "node_modules/.installed"
    lock = hashlib.sha256((WEB / "package-lock.json").read_bytes()).hexdigest()
    wanted = f"{lock} with tools" if tools else lock
    if not (stamp.exists() and stamp.read_text(encoding="ascii").startswith(wanted)):
        which = "--include=dev" if tools else "--omit=dev"
        _run_in_web("npm", "ci", "--loglevel=error", "--ignore-scripts", which)
        stamp.write_text(wanted, encoding="ascii")


def write_bundle(*, developing: bool) -> None:
    """Someone who only installs Moothall can do without it. A developer must know that it broke."""
    # A bundle that was made from other sources must not be shipped.
    shutil.rmtree(BUNDLE, ignore_errors=True)
    wanted = os.environ.get("MOOTHALL_BUILD_WEB")
    if wanted == "no":
        return
    if wanted != "yes" and not _has_node():
        _warn(f"needs npm and Node.js {OLDEST_NODE} or newer")
        return
    try:
        _install_packages(tools=developing)
        with tempfile.NamedTemporaryFile() as descriptors:
            write_descriptors(Path(descriptors.name))
            _run_in_web("node", "scripts/build.mjs", descriptors.name, BUNDLE)
    except (OSError, subprocess.CalledProcessError) as error:
        shutil.rmtree(BUNDLE, ignore_errors=True)
        if developing or wanted == "yes":
            raise RuntimeError(
                "The browser client does not build. To do without it, set MOOTHALL_BUILD_WEB=no."
            ) from error
        _warn("does not build")


class BuildHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        write_stubs()
        write_bundle(developing=version == "editable")


if __name__ == "__main__":
    if sys.argv[1] == "--web":
        write_bundle(developing=True)
    else:
        write_descriptors(Path(sys.argv[1]))
