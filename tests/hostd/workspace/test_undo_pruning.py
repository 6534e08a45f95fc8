"""The undo store keeps only the latest runs."""

from moothall_hostd.room.state import changes
from moothall_hostd.workspace.undo import pruning
from support.models.scripted import call
from support.rooms import refusal

SIZE = 200_000


async def test_old_snapshots_are_freed_and_recent_runs_can_still_be_undone(
    open_room, workspace, monkeypatch
):
    monkeypatch.setattr(changes, "KEPT_RUNS", 2)
    monkeypatch.setattr(pruning, "SLACK_BYTES", 0)
    room = await open_room(mode="auto", sandbox_with="none")
    versions = []
    for _ in range(12):
        room.model.replies += [call("bash", command=f"head -c {SIZE} /dev/urandom > f"), "Done."]
        await room.host.run()
        versions.append((workspace / "f").read_bytes())

    for earlier in (versions[-2], versions[-3]):
        await room.host.call("run.undo")
        assert (workspace / "f").read_bytes() == earlier
    error = await refusal(room.host.call("run.undo"))
    assert error.reason == "no_snapshot"
    assert error.message.startswith("r10 is too old: only the latest 2 runs")
    stored = [file for file in (room.folder.path / "snapshots").rglob("*") if file.is_file()]
    assert sorted(file.name for file in stored if file.suffix == ".json") == [
        "r11.json",
        "r12.json",
    ]
    assert sum(file.stat().st_size for file in stored) < 8 * SIZE
