"""Commands in a thread's copy. The copies are made by hand here, to test the sandbox alone."""

import ensurepip
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from contextlib import closing
from copy import copy
from pathlib import Path

import pytest

from moothall.errors import Denied
from moothall_hostd.sandbox.choice import choose_sandbox
from moothall_hostd.sandbox.confinement import Sandbox
from moothall_hostd.sandbox.copy import dependencies, mirror
from moothall_hostd.sandbox.copy.placement import Mounting
from moothall_hostd.sandbox.mechanisms.seatbelt import Seatbelt
from moothall_hostd.sandbox.network.link import ProxyLink
from moothall_hostd.workspace.copy_layout import CopyLayout
from moothall_hostd.workspace.host_paths import HostPaths, children

MECHANISMS = ["bubblewrap", "bubblewrap-without-overlays", "landlock"]
WITH_AND_WITHOUT_OVERLAYS = [
    pytest.param("bubblewrap", marks=pytest.mark.needs("bwrap")),
    "landlock",
]
SITE = f".venv/lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
NPM, JAVA = shutil.which("npm"), shutil.which("java")
WHEELS = sysconfig.get_config_var("WHEEL_PKG_DIR") or Path(ensurepip.__file__).parent / "_bundled"


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        if text.startswith("#!"):
            (root / name).chmod(0o755)


def state_of(root):
    """Any change to a file, of its mode or its times too, changes its ctime."""
    return {path: path.lstat().st_ctime_ns for path in [root, *root.rglob("*")]}


def in_copy(shell, *folders, name="one", package=""):
    folder = shell.state / "rooms/room/threads" / name
    files = folder / "top" / package

    def left_out(where, names):
        return [x for x in names if os.path.relpath(f"{where}/{x}", shell.workspace) in folders]

    shutil.copytree(shell.workspace, files, symlinks=True, ignore=left_out)
    thread = copy(shell)
    thread.copy = CopyLayout(shell.workspace, folder, folder / "top", files, folders)
    return thread


def has_overlays(shell):
    return shell.sandbox.mounting() is Mounting.OVERLAYS


def wheel(folder, version):
    info = f"dep-{version}.dist-info"
    files = {
        "dep/__init__.py": f"VERSION = {version}",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: dep\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(folder / f"dep-{version}-py3-none-any.whl", "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return files


def test_python_runs_the_copys_code_by_every_route(shell, workspace, user, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", workspace / ".venv"], check=True)
    finder = (
        "import sys, importlib.util as u\n"
        f"MAPPING = {{'found': '{workspace}/lib/found.py'}}\n"
        "class Finder:\n"
        "    def find_spec(name, *_):\n"
        "        return MAPPING.get(name) and u.spec_from_file_location(name, MAPPING[name])\n"
        "sys.meta_path.append(Finder)\n"
    )
    show = "import app, found, dep; print(app.WHO, found.WHO, dep.VERSION)"
    write(workspace / SITE, wheel(workspace, 1))
    write(
        workspace,
        {
            "src/app.py": "WHO = 'host'",
            "lib/found.py": "WHO = 'host'",
            f"{SITE}/app.pth": f"{workspace}/src\n",
            f"{SITE}/__editable__.found.pth": "import __editable___found_finder\n",
            f"{SITE}/__editable___found_finder.py": finder,
            ".venv/bin/show": f"#!{workspace}/.venv/bin/python\n{show}",
        },
    )
    assert shell.unconfined(".venv/bin/show") == "host host 1\n"
    before = state_of(workspace)
    # A shebang cannot hold this name as it is.
    thread = in_copy(shell, ".venv", "src/__pycache__", "lib/__pycache__", name="a b")
    thread.allows("sed -i s/host/copy/ src/app.py lib/found.py")
    assert thread.allows(f".venv/bin/show; .venv/bin/python -c '{show}'") == "copy copy 1\n" * 2

    thread = in_copy(shell, ".venv", "src/__pycache__", "lib/__pycache__")
    thread.allows("sed -i s/host/copy/ src/app.py lib/found.py")
    assert thread.allows(". .venv/bin/activate; cd /; show") == "copy copy 1\n"
    monkeypatch.setenv("PATH", f"{workspace}/.venv/bin", prepend=":")
    monkeypatch.setenv("VIRTUAL_ENV", f"{workspace}/.venv")
    assert thread.allows("show; $VIRTUAL_ENV/bin/show") == "copy copy 1\n" * 2
    assert "host" not in thread.run(f"cat {workspace}/src/app.py")[1]
    assert state_of(workspace) == before

    (workspace / ".venv").rename(user / ".venv")
    monkeypatch.setenv("PATH", f"{user}/.venv/bin", prepend=":")
    assert thread.allows(f"{user}/.venv/bin/python -c '{show}'") == "copy copy 1\n"


@pytest.mark.parametrize("mechanism", WITH_AND_WITHOUT_OVERLAYS)
def test_pip_installs_into_the_copy_alone(shell_under, mechanism, workspace):
    shell = shell_under(mechanism)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", workspace / ".venv"], check=True)
    write(workspace / SITE, wheel(workspace, 1) | {"big/data": "x" * 2_000_000})
    wheel(workspace, 2)
    (pip,) = Path(WHEELS).glob("pip-*.whl")
    shutil.copy(pip, workspace / "pip.whl")
    before = state_of(workspace)
    thread, other = in_copy(shell, ".venv"), in_copy(shell, ".venv", name="two")
    thread.allows(".venv/bin/python pip.whl/pip install -q --no-index dep-2-*.whl")
    version = ".venv/bin/python -c 'import big, dep; print(dep.VERSION)'"
    assert (thread.allows(version), other.allows(version)) == ("2\n", "1\n")
    assert not list(thread.copy.folder.rglob("data"))
    # `uv run` is to use the environment as it is, and to make one where there is none.
    with_none = in_copy(shell, name="three")
    assert [x.allows("echo $UV_NO_SYNC") for x in (thread, with_none)] == ["1\n", "\n"]
    assert state_of(workspace) == before


@pytest.mark.needs("npm")
def test_node_workspaces_lead_to_the_copy_and_npm_installs_there(shell, workspace, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(NPM).parent), prepend=":")
    write(
        workspace,
        {
            "package.json": '{"workspaces": ["packages/*"]}',
            "packages/lib/package.json": '{"name": "@my/lib", "bin": {"who": "who.js"}}',
            "packages/lib/index.js": "module.exports = 'host'",
            "packages/lib/who.js": "#!/usr/bin/env node\n"
            "console.log(require('@my/lib'), require('old'))",
            **{f"{x}/package/index.js": f"module.exports = '{x}'" for x in ("old", "new")},
            **{
                f"{x}/package/package.json": f'{{"name": "{x}", "version": "1.0.0"}}'
                for x in ("old", "new")
            },
        },
    )
    install = "npm install --offline --no-audit --no-fund"
    shell.unconfined(f"for x in old new; do tar czf $x.tgz -C $x package; done; {install} old.tgz")
    (workspace / "old.tgz").unlink()
    before = state_of(workspace)
    thread = in_copy(shell, "node_modules")
    assert thread.allows("sed -i s/host/copy/ packages/lib/*.js; node_modules/.bin/who") == (
        "copy old\n"
    )
    thread.allows(f"{install} new.tgz")
    assert thread.allows("node_modules/.bin/who; node -p 'require(\"new\")'") == "copy old\nnew\n"
    assert ".." not in (thread.copy.files / "package-lock.json").read_text()
    assert state_of(workspace) == before


@pytest.mark.needs("java")
def test_a_jvm_is_given_the_home_the_scratch_folder_and_the_proxy(shell_under, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(JAVA).parent), prepend=":")
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Dhosts.own=kept")
    thread = in_copy(shell_under("landlock"), name="it's here")
    show = 'echo "$HOME"; echo "$TMPDIR"; java -XshowSettings:properties -version'
    with closing(ProxyLink()) as link:
        home, temporary, *lines = map(str.strip, thread.allows(show, proxy=link).splitlines())
    assert {
        f"user.home = {home}",
        f"java.io.tmpdir = {temporary}",
        f"https.proxyPort = {link.port}",
        "hosts.own = kept",
    } <= set(lines)


def test_the_workspaces_build_output_is_never_taken_for_current(shell, workspace, monkeypatch):
    monkeypatch.setattr(dependencies, "MAX_COPIED_BUILD_BYTES", 100_000)
    rules = (
        "all: dist/out dist/deps/out target/out\n%/out: source\n\t@mkdir -p $*; cat source > $@\n"
    )
    write(workspace, {"Makefile": rules, "source": "host\n", "target/big": "x" * 200_000})
    thread = in_copy(shell, "dist", "target")
    (thread.copy.files / "source").write_text("copy\n")
    shell.unconfined("make")
    assert thread.allows("cat dist/out; make -s; cat */out */*/out") == "host\n" + "copy\n" * 3
    if has_overlays(shell):
        thread.allows("test -s target/big")
    thread.allows("rm -r dist")
    thread.allows("test ! -e dist")

    # The host builds again while a second thread has an edit that it has not built yet.
    thread = in_copy(shell, "dist", "target", name="two")
    thread.allows("echo copy > source")
    assert ("too large" in " ".join(thread.notes)) != has_overlays(shell)
    shell.unconfined("echo later > source; make")
    assert thread.allows("make -s; cat */out") == "copy\ncopy\n"


@pytest.mark.threat("B9")
def test_a_command_changes_nothing_but_its_copy_and_reads_no_other(shell, workspace, home):
    write(workspace, {"file": "host", "node_modules/dep/index.js": "host", "dist/out": "host"})
    shell.unconfined("git init -q && git add file && git commit -qm first")
    thread, other = (in_copy(shell, "node_modules", "dist", name=x) for x in ("one", "two"))
    other.allows("echo private > mine; echo private > ~/mine")
    (log := home / "rooms/room/log").write_text("private")
    shell.readable = thread.readable = [workspace.parent]
    before = state_of(workspace) | state_of(other.copy.folder)

    files = "file new .git/config .git/hooks/pre-commit node_modules/dep/index.js dist/out"
    change = "chmod 777 $x; touch $x; echo copy >> $x; ln $x ~/x; rm -f $x"
    for root in (".", workspace, other.copy.files):
        thread.run(f"cd {root} && for x in {files}; do {change}; done")
    assert state_of(workspace) | state_of(other.copy.folder) == before
    assert not (thread.copy.files / "file").exists()
    for path in (log, other.copy.files / "mine", other.copy.sandbox_folder / "home/mine"):
        assert thread.stops(f"cat {path}").startswith("private")


@pytest.mark.threat("B11")
def test_what_is_hidden_in_a_dependency_or_build_folder_stays_hidden(shell, workspace, user):
    secrets = ["dist/.env", ".venv/signing.key", "vendor/lib/.aws/credentials"]
    write(workspace, {"vendor/lib/.git/config": "private"})
    write(workspace, dict.fromkeys(secrets, "private"))
    write(workspace, {"dist/open": "open", "vendor/lib/open": "open", ".venv/pyvenv.cfg": ""})
    os.link(workspace / "dist/.env", workspace / "vendor/lib/alias")
    (workspace / "node_modules").symlink_to(user / "notes")
    masked = [workspace / name.removesuffix("/credentials") for name in secrets]
    thread = in_copy(shell, "dist", ".venv", "vendor", "node_modules")
    assert thread.allows("cat dist/open vendor/lib/open", masked=masked) == "openopen"
    names = " ".join([*secrets, "vendor/lib/alias", "vendor/lib/.git/config", "node_modules/plan"])
    read = f"for x in {names}; do chmod u+r $x; cat $x {workspace}/$x; done"
    assert "private" not in thread.run(f"{read}; copy-dependencies; {read}", masked=masked)[1]
    assert shell.unconfined(f"cat {names}") == "private" * 6


def test_links_that_a_command_leaves_lead_hostd_nowhere(shell, workspace, user):
    write(workspace, {"web/node_modules/dep/index.js": "", "web/dist/out": "", "web/file": ""})
    (user / "notes/deep").mkdir()
    (outside := user / "outside").mkdir()
    thread = in_copy(shell, "web/node_modules", "web/dist")
    shutil.rmtree(thread.copy.files / "web")
    (thread.copy.files / "web").symlink_to(outside)
    thread.allows(f"ln -s {outside} ~/notes; ln -sf {outside}/config ~/.gitconfig")
    thread.readable = [user / "notes/deep"]
    thread.allows("true")
    assert list(outside.iterdir()) == []


@pytest.mark.threat("B11")
def test_a_folder_that_becomes_a_link_as_it_is_copied_gives_nothing_away(
    shell_under, workspace, user, monkeypatch
):
    """A command in the main thread can do that at any moment."""
    write(workspace, {"dist/notes/plan": "open"})
    thread = in_copy(shell_under("landlock"), "dist")

    def swapping(folder):
        if folder.name == "notes":
            shutil.rmtree(folder)
            folder.symlink_to(user / "notes")
        return children(folder)

    monkeypatch.setattr(mirror, "children", swapping)
    assert "private" not in thread.run("cat dist/notes/plan")[1]


def test_a_package_of_a_monorepo_has_git_and_a_home_that_lasts(shell, workspace, user):
    (user / ".gitconfig").write_text("[commit]\ngpgsign = true\n")
    write(workspace, {"packages/app/file": "host", "packages/lib/file": "lib"})
    shell.unconfined("git init -q && git config http.extraheader private")
    shell.workspace = workspace / "packages/app"
    thread = in_copy(shell, package="packages/app")
    subprocess.run(["git", "init", "-q", thread.copy.top], check=True)
    thread.allows("git add . && git commit -qm first && mkdir ~/.cache && echo kept > ~/.cache/x")
    log = "git log --name-only --format=%an; cat ~/.cache/x"
    assert thread.allows(log) == "Moothall\n\npackages/app/file\nkept\n"
    for opened in (workspace / "packages/lib", workspace):
        thread.readable = [opened]
        assert thread.allows(f"{log} ../lib/file").endswith("kept\nlib")
    thread.stops(f"grep private {workspace}/.git/config")


@pytest.mark.threat("B10")
def test_with_no_sandbox_a_copy_runs_no_command(workspace, home):
    layout = CopyLayout(workspace, home, home, home)
    for sandbox, why in ((choose_sandbox("none", workspace, home), "none"), (Sandbox(), "doctor")):
        with pytest.raises(Denied, match=why):
            sandbox.for_copy(layout).confine(network=False, masked=(), environment={})
        with pytest.raises(Denied, match=why):
            sandbox.for_copy(layout).reach(network=False, masked=())


def test_seatbelts_profile_opens_the_copy_and_its_packages_and_not_the_workspace(
    shell_under, workspace, home
):
    write(workspace, {"file": "", "node_modules/dep/index.js": "", "node_modules/.env": ""})
    layout = in_copy(shell_under("seatbelt"), "node_modules").copy
    sandbox = Seatbelt(HostPaths.at(workspace, home)).for_copy(layout)
    masked = [workspace / "node_modules/.env"]
    with sandbox.confine(network=False, masked=masked, environment=os.environ) as confined:
        words = confined.prefix
    paths = dict(word[2:].split("=", 1) for word in words if word.startswith("-DP"))
    rules = {}
    for line in words[2].splitlines():
        if found := re.match(r'\((.*?) \(subpath \(param "(\w+)"', line):
            rules[Path(paths[found[2]])] = found[1]
    assert {path: rule for path, rule in rules.items() if path.is_relative_to(workspace)} == {
        workspace / "node_modules": "allow file-read*",
        masked[0]: "deny file-read* file-write*",
    }
    assert rules[layout.top] == "allow file-read* file-write*"
