"""Compiles `proto/` into `moothall.v1` when the package is built or installed.

Run as a script, it also writes the descriptor set that `buf` checks to the path given.
"""

import re
import shutil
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


class StubsHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        write_stubs()


if __name__ == "__main__":
    _protoc(f"--descriptor_set_out={sys.argv[1]}", "--include_imports", "--include_source_info")
