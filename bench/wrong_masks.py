"""Looks for masks in the wrong place in other people's source code, with an ordinary `.env` there.

    python -m bench.wrong_masks [FOLDER...]

It reads `.venv` and the browser client's `node_modules` unless folders are given, prints each mask
with its line, and fails if one hides an identifier, a path or a field of a template.
"""

import io
import re
import sys
import tempfile
import tokenize
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from moothall_hostd.redaction.finders.finder import Found
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.redaction.sources import learn_file

ROOT = Path(__file__).parents[1]
FOLDERS = (ROOT / ".venv", ROOT / "clients/web/node_modules")
SUFFIXES = {".py", ".pyi", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".c", ".h"}
ORDINARY_ENV = """\
NODE_ENV=development
DEBUG=true
PORT=3000
AWS_REGION=us-east-1
CACHE_KEY=products
SORT_KEY=created_at
SESSION_KEY=session_id
STORAGE_KEY=settings
S3_KEY=static/images
TOKEN_COOKIE=access_token
AUTH_SCHEME=Authorization
AUTH_STRATEGY=credentials
PASSWORD_HASHER=pbkdf2_sha256
JWT_ALGORITHM=HS256
DB_PASSWORD=shop
DATABASE_URL=postgres://shop:shop@db:5432/shop
MYSQL_ROOT_PASSWORD=example
RABBITMQ_URL=amqp://guest:guest@localhost
REDIS_PASSWORD=default
ADMIN_PASSWORD=administrator
SMTP_PASS=test
DEMO_PASSWORD=12345678
JWT_SECRET=application
WEBHOOK_SECRET=client_secret
API_KEY=changeme
SECRET_KEY=q8Zr2LmV7xTn4KcB9wYd5HsJ3fGp6AeU
"""
# The judge shares no code with the redactor, or it would share its mistakes.
_PLACE_OF_A_SECRET = re.compile(
    rb"(?i)(://[^/\s]*:|(pass(word|wd|phrase)?|pwd?|pin|secret|token|key|authorization)"
    rb"\d*\W{1,12}(\w+ )?|(bearer|basic) )\Z"
)
_KEY_SHAPE = re.compile(rb"(?=.*\d)(?=.*[A-Z])[\w.-]{20,}\Z|[a-z]+_x{20,}\Z")
_FIELD = re.compile(rb"\{.*\}|\$\w|%[s(]")
_PART_OF_A_NAME = re.compile(rb"[\w/]")


@dataclass(frozen=True)
class Mask:
    place: str
    mark: str
    line: str
    fault: str
    """Empty if a secret could stand there."""


def ordinary_redactor() -> Redactor:
    redactor = Redactor()
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, ".env")).write_text(ORDINARY_ENV)
        learn_file(redactor, path)
    return redactor


def source_files(folders: Iterable[Path]) -> list[Path]:
    found = (path for folder in folders for path in folder.rglob("*") if path.suffix in SUFFIXES)
    return sorted(path for path in found if path.is_file())


def masks_in(path: Path, redactor: Redactor) -> Iterator[Mask]:
    text = path.read_bytes()
    masks = redactor.find_all(text)
    names = _python_names(text) if masks and path.suffix in (".py", ".pyi") else set()
    for found in masks:
        line_start = text.rfind(b"\n", 0, found.start) + 1
        number = text.count(b"\n", 0, line_start) + 1
        column = len(text[line_start : found.start].decode(errors="replace"))
        line = text[max(line_start, found.start - 50) : found.start + 70].split(b"\n")[0]
        fault = "an identifier" if (number, column) in names else _fault(text, found)
        mark = (found.mark or b"").decode()
        yield Mask(f"{path}:{number}", mark, line.decode(errors="replace").strip(), fault)


def _python_names(text: bytes) -> set[tuple[int, int]]:
    with suppress(tokenize.TokenError, SyntaxError):
        tokens = tokenize.tokenize(io.BytesIO(text).readline)
        return {token.start for token in tokens if token.type == tokenize.NAME}
    return set()


def _fault(text: bytes, found: Found) -> str:
    before, hidden = text[max(found.start - 200, 0) : found.start], text[found.start : found.end]
    if hidden.startswith(b"-----BEGIN "):
        return ""
    if _PART_OF_A_NAME.match(before[-1:]) or _PART_OF_A_NAME.match(text, found.end):
        return "part of a name or a path"
    if _FIELD.search(hidden):
        return "a field of a template"
    return "" if _KEY_SHAPE.match(hidden) or _PLACE_OF_A_SECRET.search(before) else "a plain word"


def main() -> int:
    files, redactor = source_files([*map(Path, sys.argv[1:])] or FOLDERS), ordinary_redactor()
    masks = [mask for path in files for mask in masks_in(path, redactor)]
    for mask in masks:
        print(f"{mask.place}: {f'WRONG, {mask.fault}' if mask.fault else mask.mark}: {mask.line}")
    wrong = sum(bool(mask.fault) for mask in masks)
    megabytes = sum(path.stat().st_size for path in files) / 1e6
    print(f"{len(files):,} files, {megabytes:.0f} MB: {len(masks):,} masks, {wrong:,} wrong")
    print(dict(Counter(mask.mark for mask in masks).most_common()))
    return 1 if wrong or not files else 0


if __name__ == "__main__":
    sys.exit(main())
