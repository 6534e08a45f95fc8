from harness.directory import listing_of, publish
from moothall.sealed.identity import RoomIdentity


async def test_teammates_see_each_others_rooms(start_directory, tmp_path):
    directory = await start_directory()
    ada, ben = [await directory.teammate(name, tmp_path / name) for name in ("Ada", "hana")]
    hers, his = RoomIdentity(), RoomIdentity()
    assert await publish(ada, hers, listing_of(hers, "a.py")) == []
    assert [x.owner for x in await publish(ben, his, listing_of(his, "a.py"))] == ["Ada"]
    assert [x.owner for x in await ben.listings()] == ["Ada", "Hana"]

    await directory.stop()
    await directory.start()
    await ada.call("teams.remove", team=directory.team, name="hana")
    assert [member.name for member in (await ada.roster()).members] == ["Ada"]
