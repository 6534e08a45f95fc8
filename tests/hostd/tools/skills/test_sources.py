"""What `skill.add` and `moothall skill add` make of folders, archives and repositories."""

import asyncio
import os
import resource
import signal
import tarfile

import pytest

from moothall.v1.skill_pb2 import AddSkillRequest
from moothall_hostd.tools.skills.fetched_files import MAX_BYTES, MAX_ENTRIES
from moothall_hostd.tools.skills.git import SECONDS, Remote
from moothall_hostd.tools.skills.store import SkillStore
from support.rooms import refusal
from support.skills import folder, git, manifest, repository, tarred, zipped

TWO = {
    "README.md": "not a skill",
    "all/pdf/SKILL.md": manifest(),
    "all/pdf/forms/example/SKILL.md": manifest("inner"),
    "all/notes/skill.md": "---\ndescription: Take notes\n---\n",
}
BOMB = "a: &a [x, x]\n" + "".join(f"k{n}: &k{n} [*a, *k{n - 1}, *k{n - 1}]\n" for n in range(99))


@pytest.fixture
def add(home, tmp_path, clock):
    def add(source, **more):
        request = AddSkillRequest(source=str(source), **more)
        return SkillStore(home).add(request, tmp_path, lambda _path: False, clock)

    return add


def installed(home):
    store = SkillStore(home)
    tops = {name: store.folder_of(entry) for name, entry in store.entries().items()}
    assert {*tops.values()} == {x for x in home.glob("skills/*") if x.is_dir()}
    return {
        name: sorted(str(x.relative_to(top)) for x in top.rglob("*") if not x.is_dir())
        for name, top in tops.items()
    }


@pytest.mark.parametrize(
    "make",
    [
        folder,
        zipped,
        *(lambda p, files, x=x: tarred(p, files, packing=x) for x in ("", "gz", "bz2", "xz")),
        lambda path, files: zipped(path, {x.replace("/", "\\"): y for x, y in files.items()}),
        lambda path, files: f"file://{repository(folder(path, files))}#main",
    ],
)
async def test_a_source_may_hold_several_skills(add, home, tmp_path, make):
    source = make(tmp_path / "source", TWO | {"all/pdf/.DS_Store": "", "all/bad/SKILL.md": "hi"})
    assert "It has: notes, pdf" in (await refusal(add(source, only=["x"]))).message
    await add(source, only=["Notes"])
    assert installed(home) == {"notes": ["SKILL.md"]}
    _, (warning,) = await add(source)
    assert warning.startswith("Left out all/bad/SKILL.md: It must start with")
    assert installed(home)["pdf"] == ["SKILL.md", "forms/example/SKILL.md"]


@pytest.mark.parametrize(
    ("written", "description"),
    [
        (manifest(description="Use when: a form, as in #12"), "Use when: a form, as in #12"),
        ("\ufeff\n" + manifest().replace("\n", " \r\n"), "Fill in forms"),
        (manifest().encode("utf-16"), "Fill in forms"),
        (manifest("'PDF'  # a comment", '"Caf\\u00e9: forms"'), "Café: forms"),
        (manifest(description='"Fill" in forms'), '"Fill" in forms'),
        (manifest(description="[beta] Fill\n  in: forms"), "[beta] Fill in: forms"),
        (manifest(description=">-\n  Fill\n\n  in\nmetadata:\n  name: other"), "Fill in"),
        (manifest(description=f"*k98\n{BOMB}"), "*k98"),
        (manifest(description="x" * 5000), "x" * 1021 + "..."),
        (manifest(description='"x"\n? ' + "[" * 30_000), '"x" ? ' + "[" * 1015 + "..."),
    ],
    ids=range(10),
)
async def test_front_matter_is_read_as_it_was_meant(add, tmp_path, written, description):
    (added,), _ = await add(folder(tmp_path / "any", {"Skill.MD": written}))
    assert (added.name, added.description) == ("pdf", description)


@pytest.mark.threat("T15")
async def test_links_and_protected_files_are_left_out(add, home, tmp_path):
    outside = folder(tmp_path / "outside", {"private.txt": "private"})
    files = {"SKILL.md": manifest(), ".env": "A=1", ".ssh/config": ""}
    links = {"file": outside / "private.txt", "out": outside}
    plain = folder(tmp_path / "plain", files)
    for name, target in links.items():
        (plain / name).symlink_to(target)
    repository(plain)
    os.mkfifo(plain / "pipe")
    for source in (plain, f"file://{plain}", zipped(tmp_path / "z", files, links)):
        _, warnings = await add(source)
        assert installed(home) == {"pdf": ["SKILL.md"]}
        assert all(x in str(warnings) for x in ("'file'", "'out'", "'.env'", "'.ssh"))
    await add(tarred(tmp_path / "t", files | {"out/made": ""}, links), replace=True)
    assert installed(home) == {"pdf": ["SKILL.md", "out/made"]}
    assert [x.name for x in outside.iterdir()] == ["private.txt"]


@pytest.mark.threat("T15")
@pytest.mark.parametrize("pack", [zipped, tarred])
async def test_an_archive_that_strays_or_is_oversized_installs_nothing(add, home, tmp_path, pack):
    for more, said in [
        ({"../../../made": ""}, "leads out"),
        ({f"{tmp_path}/made": ""}, "leads out"),
        ({"a": "", "A/b": ""}, "differ only in case"),
        ({"big": bytes(MAX_BYTES)}, "64 MiB"),
        (dict.fromkeys(map(str, range(MAX_ENTRIES)), ""), "5,000 entries"),
    ]:
        source = pack(tmp_path / "archive", {"SKILL.md": manifest(), **more})
        assert said in (await refusal(add(source))).message
    source.write_bytes(pack(source, {"SKILL.md": manifest()}).read_bytes()[:60])
    assert "damaged" in (await refusal(add(source))).message
    assert (installed(home), (tmp_path / "made").exists()) == ({}, False)


async def test_an_odd_source_gets_a_plain_answer(open_room, workspace):
    # A sparse file's header that promises another, and then ends.
    header = bytearray(tarfile.TarInfo("a").tobuf(tarfile.GNU_FORMAT))
    header[148:157], header[482] = b" " * 8 + tarfile.GNUTYPE_SPARSE, 1
    header[148:155] = b"%06o\0" % sum(header)
    files = {"cut.tar": bytes(header), "deep/SKILL.md": manifest(), f"deep/{'a/' * 130}b": ""}
    folder(workspace, files)
    host = (await open_room()).host
    for source, said in (("cut.tar", "damaged"), ("a" * 300, "name too long")):
        assert said in (await refusal(host.call("skill.add", source=source))).message
    assert "too deep" in str((await host.call("skill.add", source="deep")).warnings)


async def test_an_install_is_whole_or_leaves_what_was_there(add, home, tmp_path):
    await add(folder(tmp_path / "old", {"SKILL.md": manifest(), "old.txt": ""}))
    source = folder(tmp_path / "new", TWO | {"all/pdf/large": bytes(8 << 20)})
    assert "--replace" in (await refusal(add(source))).message
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4 << 20, limits[1]))
    try:
        assert "cannot be stored" in (await refusal(add(source, replace=True))).message
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert installed(home) == {"pdf": ["SKILL.md", "old.txt"]}
    added, _ = await add(source, replace=True)
    assert [each.replaced for each in added] == [False, True]
    assert "old.txt" not in installed(home)["pdf"]

    (home / "skills/index.json").write_text('{"format": 2, "skills": {}}')
    assert "newer Moothall" in (await refusal(add(source))).message
    assert len(list(home.glob("skills/*/SKILL.md"))) == 2


@pytest.mark.threat("T15")
async def test_git_runs_no_hook_filter_or_option(add, home, tmp_path, monkeypatch):
    files = {"SKILL.md": manifest(), ".gitattributes": "* filter=mark"}
    source, mark = repository(folder(tmp_path / "repo", files)), tmp_path / "ran"
    git(source, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},module")
    git(source, "commit", "-m", "a submodule")
    hooks = dict.fromkeys(("post-checkout", "reference-transaction"), f"#!/bin/sh\ntouch {mark}")
    for hook in folder(tmp_path / "hooks", hooks).iterdir():
        hook.chmod(0o755)
    config = f'[core]\nhooksPath={tmp_path}/hooks\n[filter "mark"]\nsmudge=touch {mark}\n'
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(folder(tmp_path, {"config": config}) / "config"))
    _, (warning,) = await add(f"file://{source}")
    assert ("'module'" in warning, installed(home)["pdf"]) == (True, [*sorted(files)])
    for url in (
        f"ext::touch {mark}",
        f"file://{source}#--upload-pack=touch",
        "ssh://-oProxyCommand=false/x",
        "http://me:password@127.0.0.1:1/x",
    ):
        assert "Give a git URL" in (await refusal(add(url))).message
    assert "git failed" in (await refusal(add(f"file://{source}#none"))).message
    assert not mark.exists()


async def test_a_git_server_that_wants_a_password_or_hangs_is_given_up(add, clock):
    async def serve(reader, writer):
        if b"/locked" in await reader.readuntil(b"\r\n\r\n"):
            writer.write(b"HTTP/1.0 401 No\r\nWWW-Authenticate: Basic\r\nContent-Length: 0\r\n\r\n")
        else:
            clock.advance(SECONDS + 1)
            await reader.read()
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        assert "prompts disabled" in (await refusal(add(f"{url}/locked"))).message
        assert "took over 120 s" in (await refusal(add(f"{url}/slow"))).message


def test_the_address_of_a_folders_page_names_that_folder():
    for page in ("tree/v1/all/pdf", "-/blob/v1/all/pdf/SKILL.md"):
        remote = Remote.parse(f"https://example.com/o/r/{page}")
        assert (remote.url, remote.ref) == ("https://example.com/o/r", "v1")
        assert str(remote.folder) == "all/pdf"
