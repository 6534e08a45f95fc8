"""The first walk-through, with the project and the lines to type taken from its page."""

import os
import re

from support import manual

PAGE = "guide/getting-started.md"


async def test_a_guests_fix_takes_one_card_and_one_verdict(moothall, workspace, tmp_path):
    page = (manual.DOCS / PAGE).read_text()
    manual.follow(*manual.steps(PAGE, "2. Make a project with a bug"), workspace, os.environ)
    bill = workspace / "bills/bill.py"
    faulty = bill.read_text()

    async def types(person, line, then):
        assert f"`{line}`" in page
        await person.type(line)
        await host.expect(then)

    host = await moothall("host", "--name", "hana", "--model", "script:demo", cwd=bill.parent)
    link = re.search(r"http://\S+", await host.expect("http://"))[0]
    gus = await moothall("join", link, "--name", "gus", env={"MOOTHALL_HOME": str(tmp_path / "g")})
    await host.expect("/yes k1")
    await types(host, "/yes k1", "gus joined")
    await gus.expect("You are [m1] gus")

    # In line mode a prompt starts a thread only with the command.
    await gus.type("/thread The test in test_bill.py fails. Please fix it.")
    await host.expect("/yes a1 thread")
    await types(host, "/yes a1 thread", "The test passes.")
    await gus.expect("/propose")
    await types(gus, "/propose", "t1 proposes c1: 1 file, +2 -1.")
    assert bill.read_text() == faulty

    await types(host, "/apply c1", "c1 changed 1 file: bill.py (modified).")
    assert "divmod" in bill.read_text()
    await types(host, "/undo", "The host undid c1: bill.py.")
    assert bill.read_text() == faulty
    await types(host, "/redo", "The host redid c1: bill.py.")
    assert "a2" not in host.out.replace(link, "").split("gus joined")[1]
