from contextlib import closing

import pytest

from moothall_directory.storage.database import Database
from support.servers.directory import Directory
from support.servers.postgres import running_postgres

ON_POSTGRES = [pytest.mark.needs("pg_ctlcluster", "redis-server")]
BOOTSTRAP = "the first account's invite"


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=ON_POSTGRES)])
def where(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        (tmp_path / "directory").mkdir()
        return tmp_path / "directory/directory.sqlite"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def database(where):
    """The one that `directory` uses, for a look behind its back."""
    with closing(Database(where)) as database:
        yield database


@pytest.fixture
def start_replica(stack, tmp_path, clock, start_redis):
    """Each shares with the others only a Redis, the keys and the secrets."""
    secret, started = tmp_path / "secret", []
    secret.write_text("s" * 32)

    async def start(database):
        redis = started[0].redis if started else await start_redis()
        replica = Directory(
            tmp_path / f"replica{len(started)}",
            clock,
            database=database,
            redis=redis.url,
            keys=tmp_path / "keys",
            team_key_secret=secret,
            bootstrap_secret=BOOTSTRAP,
        )
        replica.redis = redis
        started.append(replica)
        stack.push_async_callback(replica.stop)
        return await replica.start()

    return start


@pytest.fixture
async def directory(where, start_directory, start_replica):
    """With its admin, Hana: alone on SQLite, and again on PostgreSQL with Redis."""
    if not isinstance(where, str):
        return await start_directory()
    directory = await (await start_replica(where)).with_admin()
    directory.other = await start_replica(where)
    return directory


@pytest.fixture
async def team(directory, tmp_path):
    """The devices of Ada, who owns it, and of ben."""
    return [await directory.teammate(name, tmp_path / name) for name in ("Ada", "ben")]
