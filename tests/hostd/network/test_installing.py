"""A thread installs a package with the real pip, over real connections."""

import ensurepip
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from support.models.scripted import call
from support.servers.site import serve_site

WHEELS = sysconfig.get_config_var("WHEEL_PKG_DIR") or Path(ensurepip.__file__).parent / "_bundled"
MECHANISMS = [pytest.param("bubblewrap", marks=pytest.mark.needs("bwrap")), "landlock"]


def publish(site):
    info = "greeting-1.dist-info"
    files = {
        "greeting.py": "print('hello from the index')",
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }
    (site / "greeting").mkdir()
    with zipfile.ZipFile(site / "greeting/greeting-1-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)


def stamps(folder):
    return {path: path.lstat().st_ctime_ns for path in [folder, *folder.rglob("*")]}


@pytest.mark.threat("B13")
@pytest.mark.parametrize("mechanism", MECHANISMS)
async def test_one_card_installs_a_package_in_the_thread_alone(
    open_room, stack, workspace, site, mechanism
):
    publish(site)
    # A command's own loopback is at 127.0.0.1, so the proxy is not asked for that one.
    port = await stack.enter_async_context(serve_site(site, "127.0.0.2"))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", workspace / ".venv"], check=True)
    subprocess.run(["git", "init", "-q", workspace], check=True)
    (workspace / ".gitignore").write_text(".venv/\n")
    shutil.copy(next(Path(WHEELS).glob("pip-*.whl")), workspace / "pip.whl")
    before = stamps(workspace / ".venv")

    install = f"install --disable-pip-version-check --index-url http://127.0.0.2:{port} greeting"
    commands = f".venv/bin/python pip.whl/pip {install}", ".venv/bin/python -m greeting"
    replies = [call("bash", command=each) for each in commands]
    room = await open_room(model=replies, sandbox_with=mechanism, threads="open")
    started = await (await room.admit()).start_thread()
    card = await room.host.answer()
    await room.host.next("run.finished", run_id=started.run_id)

    assert room.host.seen("approval.requested") == [card]
    assert (card.network_host, card.network_port) == ("127.0.0.2", port)
    installed, ran = (each.output for each in room.host.seen("tool.finished"))
    assert ran.startswith("hello from the index"), installed
    assert stamps(workspace / ".venv") == before
    (record,) = (await room.host.call("record.list", run_id=started.run_id)).runs
    assert [(each.subject, bool(each.outcome)) for each in record.calls[:2]] == [
        (commands[0], True),
        (f"connect to 127.0.0.2:{port}", False),
    ]


@pytest.mark.needs("npm")
async def test_npm_costs_no_card_by_looking_for_its_own_update(open_room, workspace, monkeypatch):
    # npm does not look in CI.
    monkeypatch.delenv("CI", raising=False)
    (workspace / "package.json").write_text('{"scripts": {"test": "sleep 1; echo passed"}}')
    command = "npm test --registry http://127.0.0.2:9"
    room = await open_room(model=[call("bash", command=command)])
    await room.host.start_thread()
    await room.host.until(
        lambda: room.host.seen("approval.requested") or room.host.seen("run.finished")
    )
    assert not room.host.seen("approval.requested")
    assert "\npassed" in room.host.seen("tool.finished")[0].output
