"""Compares proto/ with the committed descriptor set. As a script, it renews that set."""

import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet

from moothall.v1 import options_pb2
from support import ROOT

COMMITTED = Path(__file__).with_name("moothall.binpb")


def _is_ours(file):
    return file.name.startswith("moothall/")


def compiled():
    """With all that it imports."""
    with tempfile.NamedTemporaryFile() as out:
        subprocess.run([sys.executable, ROOT / "hatch_build.py", out.name], check=True)
        found = FileDescriptorSet.FromString(out.read())
    for file in found.file:
        file.ClearField("source_code_info")
    return found


def _operations(files):
    return {
        f"{service.name}.{method.name}": method.options.Extensions[options_pb2.operation].name
        for file in files.file
        for service in file.service
        for method in service.method
    }


def breaks(now):
    """What a program that was written against the committed set would trip over."""
    before = FileDescriptorSet(file=[file for file in now.file if not _is_ours(file)])
    before.MergeFromString(COMMITTED.read_bytes())
    with tempfile.TemporaryDirectory() as scratch:
        old, new = Path(scratch, "old.binpb"), Path(scratch, "new.binpb")
        old.write_bytes(before.SerializeToString())
        new.write_bytes(now.SerializeToString())
        command = [Path(sys.executable).with_name("buf"), "breaking", new, "--against", old]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert bool(done.returncode) == bool(done.stdout), done.stderr
    # buf does not look into options, and JSON envelopes know an RPC by its operation's name alone.
    names = _operations(now)
    return done.stdout.splitlines() + [
        f"{rpc} is no longer the operation {name}."
        for rpc, name in _operations(before).items()
        if names.get(rpc) != name
    ]


if __name__ == "__main__":
    today = compiled()
    if COMMITTED.exists() and (found := breaks(today)):
        sys.exit("\n".join(found))
    ours = FileDescriptorSet(file=filter(_is_ours, today.file))
    COMMITTED.write_bytes(ours.SerializeToString(deterministic=True))
