"""Making, comparing, merging and deleting copies, on real repositories."""

import os
import shutil
import subprocess

import pytest

from moothall.errors import MoothallError
from moothall_hostd.copies import patches, scanner
from moothall_hostd.copies.copies import Copies
from moothall_hostd.errors import ToolError
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.tools.files.text_file import open_file
from moothall_hostd.workspace.paths import Workspace
from support.repositories import git, make_files, make_repository

LINES = "".join(f"line {number}\n" for number in range(20))
SECRET = "Zq8vN2kLx7Pw4Rt9Bm3Y"


@pytest.fixture
def open_copies(home, workspace):
    def opened(root=workspace, protect=()):
        return Copies(home / "copies", Workspace(root, home, protect), Redactor())

    return opened


def checked_out(copies, name="t1"):
    copy = copies.of(name)
    copy.check_out()
    copy.bring_ignored()
    return copy, copy.layout.files


def files_in(folder):
    paths = (x.relative_to(folder) for x in folder.rglob("*") if x.is_symlink() or not x.is_dir())
    return {str(path) for path in paths if ".git" not in path.parts}


def every_object(files):
    listing = ["git", "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.run(listing, cwd=files, capture_output=True, check=True).stdout


def changed(copy):
    return [change.path for change in copy.snapshot().changes]


@pytest.mark.threat("B11")
@pytest.mark.parametrize("package", ["", "packages/app"])
def test_a_copy_from_the_spare_is_the_workspace_as_it_is_by_then(open_copies, workspace, package):
    names = ("same", "edited", "deleted", "swapped/file")
    make_repository(workspace, {f"./{package}/{name}": "old" for name in names})
    make_files(root := workspace / package, {"notes": SECRET})
    copies = open_copies(root)
    copies.make_spare()
    (same,) = copies.store.folder.parent.glob("threads/*/tree/**/same")
    inode = same.stat().st_ino
    (root / "deleted").unlink()
    shutil.rmtree(root / "swapped")
    make_files(root, {"edited": "new", "swapped": "", ".gitignore": "notes\n"})

    assert copies.check_out("t1")
    copy = copies.of("t1")
    files = copy.layout.files
    assert files_in(files) == {"same", "edited", "swapped", ".gitignore"}
    assert ((files / "edited").read_text(), (files / "same").stat().st_ino) == ("new", inode)
    assert SECRET.encode() not in every_object(files)
    assert [each.name for each in copy.folder.parent.iterdir()] == ["t1"]
    assert changed(copy) == []
    (files / "same").write_text("own")
    assert changed(copy) == ["same"]


@pytest.mark.threat("B11")
def test_a_copy_is_the_workspace_without_its_secrets(open_copies, workspace):
    ignore = "notes.txt\ndata/\nnode_modules/\n*.so\nstubs/\ncurrent\n"
    make_repository(workspace, {".gitignore": ignore, "a.py": "old", "gone": "", "run": ""})
    git(workspace, "switch", "--quiet", "--create", "other")
    make_repository(workspace, {"plans.md": "on another branch"})
    git(workspace, "switch", "--quiet", "main")
    make_files(workspace, {"a.py": "in a stash"})
    git(workspace, "stash", "--quiet")
    git(workspace, "remote", "add", "origin", "https://example.com/app")
    odd = {"new\nline": "", "-dash": "", ":(top)*": "", "caf\udce9": "", "crlf": "a\r\nb\n"}
    secret = [".env", "keys/tls.pem", "notes.txt", "data/dump", "ops/plan", "stubs/.env"]
    make_files(workspace, odd | dict.fromkeys(secret, SECRET) | {"a.py": "new", "stubs/a.py": ""})
    make_files(workspace, {"node_modules/x/i.js": "", "fast.so": ""})
    make_repository(workspace / "inner", {".gitignore": "own\n", "lib.py": "", "own": SECRET})
    (workspace / "gone").unlink()
    (workspace / "run").chmod(0o755)
    (workspace / "link").symlink_to(".env")
    (workspace / "current").symlink_to("a.py")
    (workspace / "twin").hardlink_to(workspace / ".env")
    with (workspace / "film").open("wb") as film:
        film.truncate(101 << 20)
    copies = open_copies(protect=["ops/**"])
    copies.scan.private_files.share(["stubs"])

    copy, files = checked_out(copies)

    assert files_in(files) == {
        *(".gitignore", "a.py", "run", "link", "current", "stubs/a.py", *odd),
        *("inner/.gitignore", "inner/lib.py"),
    }
    assert (files / "crlf").read_bytes() == b"a\r\nb\n"
    assert ((files / "a.py").read_text(), (files / "link").readlink().name) == ("new", ".env")
    assert os.access(files / "run", os.X_OK)
    assert copy.layout.dependencies == ("fast.so", "node_modules")
    assert "The copy lacks what is over 100 MiB: film." in copy.state.warnings
    assert git(files, "log", "--all", "--format=%s %D") == "Start HEAD -> main\n"
    assert git(files, "diff", "--name-status").split() == ["M", "a.py", "D", "gone", "M", "run"]
    assert git(files, "remote") == ""
    for hidden in (SECRET, "another branch", "in a stash"):
        assert hidden.encode() not in every_object(files)
    assert changed(copy) == []

    copies.scan.private_files.unshare("stubs")
    copy.bring_ignored(["data"])
    assert {"data/dump", "stubs/a.py"} & files_in(files) == {"data/dump"}
    copy, files = checked_out(open_copies())
    assert not (files / "data").exists()


@pytest.mark.threat("B11")
def test_a_secret_that_git_or_the_scan_would_let_in_stays_out(open_copies, workspace):
    project = {".gitignore": "data/\nstubs/\n.env\n", "conf/dump": "", "node_modules/x/a.pem": ""}
    make_repository(workspace, project)
    secret = [".env", "data/dump", "unignored", "node_modules/x/a.pem"]
    make_files(workspace, dict.fromkeys(secret, SECRET) | {"stubs/a.py": ""})
    (workspace / "stubs/twin").hardlink_to(workspace / ".env")
    shutil.rmtree(workspace / "conf")
    (workspace / "conf").symlink_to("data")
    copies = open_copies()
    copies.scan.private_files.share(["stubs"])
    with copies.scan.private_files.project.changing() as changed_project:
        changed_project.kept_private.add("unignored")

    assert files_in(checked_out(copies)[1]) == {".gitignore", "conf", "stubs/a.py"}


@pytest.mark.threat("B11")
@pytest.mark.parametrize(("name", "why"), [("conf/.env", "protected"), ("local.py", "private")])
def test_history_that_holds_a_secret_is_withheld(open_copies, workspace, name, why):
    make_repository(workspace, {"a.py": "one\n", "twin": SECRET, name: SECRET})
    git(workspace, "rm", "--quiet", "--cached", name)
    (workspace / "twin").unlink()
    make_repository(workspace, {".gitignore": f"{name}\n"})

    copy, files = checked_out(open_copies())

    (warning,) = copy.state.warnings
    assert all(words in warning for words in ("no git history", why, name))
    assert SECRET.encode() not in every_object(files)
    make_files(files, {"a.py": "two\n"})
    assert git(files, "status", "--short") == " M a.py\n"


@pytest.mark.threat("B11")
def test_history_is_withheld_for_a_private_file_in_other_case(open_copies, workspace):
    make_repository(workspace, {"a.py": "one\n", "Local.py": SECRET})
    (workspace / "Local.py").unlink()
    make_repository(workspace, {".gitignore": "local.py\n", "local.py": SECRET})

    assert SECRET.encode() not in every_object(checked_out(open_copies())[1])


@pytest.mark.threat("B11")
def test_a_package_of_a_monorepo_gets_only_its_own_history(open_copies, workspace):
    make_repository(workspace, {"libs/pkg/a.py": "one\n", "pay/rates": SECRET, "pay/.env": ""})
    make_repository(workspace, {"libs/pkg/a.py": "one\ntwo\n", "pay/rates": f"{SECRET}2"})
    make_files(workspace, {"pay/rates": ""})
    git(workspace, "commit", "--quiet", "--all", "--message", "Cut the rates")

    copy, files = checked_out(open_copies(workspace / "libs/pkg"))

    assert (files, copy.state.warnings) == (copy.layout.top / "libs/pkg", [])
    assert git(files, "status", "--short") == ""
    assert len({line.split()[0] for line in git(files, "blame", "a.py").splitlines()}) == 2
    assert not any(x in every_object(files) for x in (SECRET.encode(), b"rates", b"pay"))


@pytest.mark.parametrize(
    "kind", ["none", "unborn", "shallow", "worktree", "detached", "sha256", "crlf", "sparse", "sub"]
)
def test_git_works_in_the_copy_of_any_kind_of_project(open_copies, workspace, tmp_path, kind):
    source, project = tmp_path / "source", {"a.py": "one\ntwo\n", "docs/b.md": "b\n"}
    if kind == "sha256":
        git(tmp_path, "init", "--quiet", "--object-format=sha256", "source")
    make_repository(source, {"a.py": "one\n"})
    make_repository(source, project)
    if kind in ("none", "unborn"):
        make_files(workspace, project)
    elif kind == "worktree":
        git(source, "worktree", "add", "--quiet", "-b", "fix/it", workspace)
    else:
        options = {"shallow": ["--depth=1"], "crlf": ["-c", "core.autocrlf=true"]}.get(kind, [])
        git(tmp_path, "clone", "--quiet", *options, f"file://{source}", workspace)
    setup = {
        "unborn": ["init"],
        "detached": ["switch", "--detach"],
        "sparse": ["sparse-checkout", "set", "src"],
        "sub": ["-c", "protocol.file.allow=always", "submodule", "add", source, "sub"],
    }
    if kind in setup:
        git(workspace, *setup[kind])
    if kind == "sub":
        git(workspace, "commit", "--message", "Add it")
    head = git(source, "rev-parse", "HEAD")

    copy, files = checked_out(open_copies())

    assert (files_in(files), copy.state.warnings) == (files_in(workspace), [])
    assert (files / "a.py").read_bytes() == (workspace / "a.py").read_bytes()
    assert git(files, "status", "--short") == ""
    commits = {"none": 1, "unborn": 1, "shallow": 1, "sub": 3}.get(kind, 2)
    assert len(git(files, "log", "--oneline").splitlines()) == commits
    make_repository(files, {"new.py": ""})
    git(files, "fsck")
    assert (changed(copy), git(source, "rev-parse", "HEAD")) == (["new.py"], head)


def test_untracked_packages_are_dependencies_though_nothing_ignores_them(open_copies, workspace):
    tracked = {"fixture/node_modules/a.js": "", "fixture/venv/pyvenv.cfg": ""}
    make_repository(workspace, tracked)
    installed = ["venv/pyvenv.cfg", "venv/bin/pip", "web/node_modules/a/node_modules/b.js"]
    make_files(workspace, dict.fromkeys(installed, ""))

    copy, files = checked_out(open_copies())

    assert (files_in(files), copy.layout.dependencies) == ({*tracked}, ("venv", "web/node_modules"))
    make_files(files, dict.fromkeys([*installed, "__pycache__/a.pyc"], ""))
    assert git(files, "status", "--short") == ""
    make_files(files, {"env2/pyvenv.cfg": "", "fixture/node_modules/b/c.js": ""})
    assert changed(copy) == ["fixture/node_modules/b/c.js"]
    assert copy.latest.left_out == {"env2/": "generated"}


def test_a_copy_that_would_fill_the_disk_is_not_begun(open_copies, workspace, monkeypatch):
    make_repository(workspace, {"a": "one"})
    copies = open_copies()
    copies.of("t1").record_base()
    make_files(workspace, {"b": "two"})

    with monkeypatch.context() as patched:
        patched.setattr("moothall_hostd.copies.store._SPARE_BYTES", 1 << 60)
        for name in ("t1", "t2"):
            with pytest.raises(MoothallError, match="disk has no room"):
                copies.of(name).check_out()

    assert [files_in(checked_out(copies, x)[1]) for x in ("t1", "t2")] == [{"a"}, {"a", "b"}]


def test_a_clone_that_was_deepened_gives_its_new_depth(open_copies, workspace, tmp_path):
    for text in "123":
        make_repository(tmp_path / "source", {"a": text})
    git(tmp_path, "clone", "--quiet", "--depth=1", f"file://{tmp_path}/source", workspace)
    copies = open_copies()
    checked_out(copies)
    git(workspace, "fetch", "--quiet", "--unshallow")
    _, same_commit = checked_out(copies, "t2")
    make_repository(workspace, {"a": "4"})
    _, later = checked_out(copies, "t3")

    assert [git(x, "rev-list", "--count", "HEAD") for x in (same_commit, later)] == ["1\n", "4\n"]


@pytest.mark.threat("B11")
def test_a_file_is_not_read_through_a_link_that_came_after_the_check(workspace, tmp_path):
    make_files(tmp_path, {"app/docs/key": "harmless", "elsewhere/key": SECRET})
    checked = Workspace(workspace, tmp_path / "home").resolve("docs/key")
    shutil.rmtree(workspace / "docs")
    (workspace / "docs").symlink_to(tmp_path / "elsewhere")

    with pytest.raises(ToolError, match="was moved"), open_file(checked):
        pass


@pytest.mark.needs("git-lfs")
def test_a_file_in_lfs_is_whole_and_unchanged(open_copies, workspace):
    git(workspace, "init", "--quiet")
    git(workspace, "lfs", "install", "--local")
    make_repository(workspace, {".gitattributes": "*.bin filter=lfs\n", "a.bin": "large"})

    copy, files = checked_out(open_copies())

    assert (files / "a.bin").read_text() == "large"
    assert (git(files, "status", "--short"), changed(copy)) == ("", [])


def test_copies_share_history_and_what_none_needs_is_freed(open_copies, workspace, home):
    make_repository(workspace, {"a": "one"})
    copies = open_copies()
    (first, files), (second, _) = checked_out(copies), checked_out(copies, "t2")
    make_repository(workspace, {"a": "a later commit"})
    third, _ = checked_out(copies, "t3")
    assert first.layout.readable == second.layout.readable == third.layout.readable[1:]
    assert b"a later commit" not in every_object(files)

    make_files(files, {"b": "proposed"})
    first.keep(proposed := first.snapshot())
    make_files(files, {"b": "changed again"})
    first.snapshot()
    make_files(second.layout.files, {"c": "given up"})
    (given_up,) = second.snapshot().changes
    copies.delete("t2")
    copies.prune()
    with pytest.raises(MoothallError):
        list(copies.store.contents([given_up.after]))
    assert list(copies.store.contents([proposed.changes[0].after])) == [b"proposed"]

    (restarted := open_copies()).tidy(["t1"])
    assert [folder.name for folder in (home / "copies/threads").iterdir()] == ["t1"]
    assert changed(restarted.of("t1")) == ["b"]
    open_copies().tidy([])
    assert not (home / "copies").exists()


@pytest.mark.threat("B12")
def test_a_snapshot_leaves_out_what_no_proposal_may_carry(open_copies, workspace, tmp_path):
    old = {"kept.log": "", "a/x": "a", "b/x": "b", "dir/x": "", "pipe": "", "shut/x": ""}
    make_repository(workspace, old)
    make_repository(workspace, {".gitignore": "*.log\nlocal.py\n"})
    make_files(workspace, {".git/info/exclude": "mine/\n"})
    make_files(tmp_path, {"elsewhere/x": SECRET})
    copy, files = checked_out(open_copies())
    make_files(files, {".gitignore": "own/\n", "kept.log": "changed", "new/deep/file": ""})
    make_files(files, dict.fromkeys(["local.py", "mine/x", "own/x", ".env", "a/.GIT/config"], ""))
    (files / "huge").write_bytes(bytes(scanner.MAX_FILE_BYTES + 1))
    (files / "b/x").write_text("c")
    for name in ("dir", ".git"):
        shutil.rmtree(files / name)
        (files / name).symlink_to(tmp_path / "elsewhere")
    (files / "pipe").unlink()
    for name in ("pipe", "new/.gitignore", ".gitattributes"):
        os.mkfifo(files / name)

    taken = copy.snapshot()

    assert changed(copy) == [".gitignore", "b/x", "dir", "dir/x", "kept.log", "new/deep/file"]
    assert taken.left_out == {
        **dict.fromkeys(["local.py", "mine/x", "own/"], "ignored"),
        **dict.fromkeys(["pipe", "new/.gitignore", ".gitattributes"], "unreadable"),
        ".env": "protected",
        "a/.GIT/": "git's own data",
        "huge": "too large",
    }
    make_files(workspace, {"dir/x": "the host's", "dir/y": ""})
    assert copy.update().conflicts == ["dir/x", "dir/y"]
    assert files_in(tmp_path / "elsewhere") == {"x"}
    assert (tmp_path / "elsewhere/x").read_text() == SECRET


def test_merging_keeps_both_sides_and_an_apply_moves_the_base(open_copies, workspace):
    names = ["apart", "same", "mode", "deleted", "both", "to_folder"]
    make_repository(workspace, dict.fromkeys(names, LINES) | {"binary": "\0"})
    copies = open_copies()
    copy, files = checked_out(copies)
    for root, word, line in ((workspace, "host", "line 2\n"), (files, "thread", "line 17\n")):
        edits = {"apart": LINES.replace(line, f"{word}\n"), "same": "alike", "binary": f"\0{word}"}
        make_files(root, edits | {"both": LINES.replace("line 5", word), "added": word})
    make_files(workspace, {"mode": "host", "clash/x": ""})
    (workspace / "deleted").unlink()
    (files / "to_folder").unlink()
    make_files(files, {"deleted": "thread", "to_folder/x": "", "clash": ""})
    (files / "mode").chmod(0o755)
    conflicts = ["added", "binary", "both", "clash", "deleted"]

    proposed = copy.snapshot().changes
    assert copies.conflicts_with_workspace(proposed) == conflicts
    with pytest.raises(MoothallError, match="conflict"), copies.temporary(proposed):
        pass
    clean = [change for change in proposed if change.path not in conflicts]
    merged = LINES.replace("line 2\n", "host\n").replace("line 17", "thread")
    with copies.temporary(clean) as trial:
        there = trial.layout.files
        assert [(there / x).read_text() for x in ("apart", "mode")] == [merged, "host"]
        assert os.access(there / "mode", os.X_OK)
    assert not there.exists()

    for _ in range(2):
        copy.move_base(clean)
        assert changed(copy) == conflicts
    copy.move_base([change.reversed() for change in clean])
    assert copy.snapshot().changes == proposed

    assert copy.update().conflicts == [x.replace("clash", "clash/x") for x in conflicts]
    assert [(files / x).read_text() for x in ("apart", "binary")] == [merged, "\0thread"]
    assert (
        "<<<<<<< thread\nthread\n=======\nhost\n>>>>>>> workspace" in (files / "both").read_text()
    )
    assert "same" not in changed(copy)


def test_a_long_file_is_compared_once_for_all_its_pages(open_copies, workspace, monkeypatch):
    copy, files = checked_out(copies := open_copies())
    make_files(files, {"long": "".join(f"{number:099}\n" for number in range(8000))})
    diffs, read = patches.file_diffs(copy.snapshot().changes), []
    monkeypatch.setattr(patches, "utf16_to_utf8", lambda content: read.append(content) or content)

    more = [copies.pager.page(diffs, copy.masks(), number)[1] for number in range(5)]

    assert (more, len(read)) == ([True] * 4 + [False], 2)


def test_pages_hold_the_whole_diff_and_no_secret(open_copies, workspace):
    make_repository(workspace, {".gitignore": ".env\n", "old": LINES, "conf": f"a\n{SECRET}\n"})
    make_files(workspace, {".env": f"API_TOKEN={SECRET}\n"})
    copies = open_copies()
    copy, files = checked_out(copies)
    long = "".join(f"{number:099}\n" for number in range(4000))
    make_files(files, {"conf": f"b\n{SECRET}\n", "long": long, "wide": "é" * 200_000, "z": "\0"})
    (files / "old").rename(files / "moved")
    diffs = patches.file_diffs(copy.snapshot().changes)

    described = patches.describe(copies.store, diffs)
    assert [(x.path, x.old_path, x.lines_added, x.lines_removed) for x in described] == [
        *(("conf", "", 1, 1), ("long", "", 4000, 0), ("moved", "old", 0, 0)),
        *(("wide", "", 1, 0), ("z", "", 0, 0)),
    ]
    third, pages, more = copies.pager.page(diffs, copy.masks(), 2)[0], [], True
    while more:
        page, more = copies.pager.page(diffs, copy.masks(), len(pages))
        assert sum(len(patch.diff.encode()) for patch in page) <= patches.PAGE_BYTES
        pages.append(page)
    text = "".join(patch.diff for page in pages for patch in page)
    assert pages[2] == third
    assert "".join(f"+{line}\n" for line in long.splitlines()) in text
    assert (text.count("é"), SECRET in text, "Binary files" in text) == (200_000, False, True)
    with pytest.raises(MoothallError, match="last page"):
        copies.pager.page(diffs, copy.masks(), len(pages))
