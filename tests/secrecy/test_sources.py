import base64
import json
import os
import random

import pytest

from moothall_hostd.secrecy.redactor import MARK, Redactor
from moothall_hostd.secrecy.sources import MAX_FILE_BYTES, learn_environment, learn_file

WORD = "wren-4471"
LINES = base64.encodebytes(random.Random(1).randbytes(200)).decode().split()
RANDOM = random.Random(2).randbytes(16).hex()
EDGE = "-----{} PRIVATE" + " KEY-----"
BLOCK = "\n".join([EDGE.format("BEGIN"), *LINES, EDGE.format("END")])


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def learned(path, text, encoding="utf-8", newline="\n"):
    path.write_text(text, encoding=encoding, newline=newline)
    learn_file(redactor := Redactor(), path)
    return redactor


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
@pytest.mark.parametrize(
    ("name", "text", "secret"),
    [
        (".env", f"DB_PASSWORD={WORD}", WORD),
        (".env", f"export DB_PASS = {WORD}  # the real one\n", WORD),
        (".env", f"# OLD_TOKEN={WORD}\n", WORD),
        ("config", f"# token: {WORD}\n", WORD),
        ("config", f"# Authorization: Bearer {RANDOM}\n", RANDOM),
        ("config", "passphrase: four plain words here\n", "four plain words here"),
        (".env", "SECRET='two words # and more' # comment\n", "two words # and more"),
        (".env", 'SECRET="say \\"wren\\" twice"\n', 'say "wren" twice'),
        (".env", f'BROKEN="unclosed\nTOKEN="{WORD}"\n', WORD),
        (".env", f'TOKEN="{WORD}\n', WORD),
        (".env", f"WEBHOOK=https://hooks.example/a/{RANDOM}\n", RANDOM),
        (".env", f"ANYTHING={RANDOM}\n", RANDOM),
        (".env", "DATABASE_URL=postgres://app:wren%4071@db/app\n", "wren@71"),
        (".env", f"DATABASE=Server=db;Password={WORD};Pooling=true\n", WORD),
        (".env", f'SIGNING="{BLOCK}"\n', LINES[1]),
        (".env", f"SIGNING_KEY={json.dumps(BLOCK)}\n", LINES[-1]),
        (".env", f"ACCOUNT={json.dumps({'type': 'service', 'clientSecret': WORD})}\n", WORD),
        (".netrc", f"machine a login ada\n  password {WORD}\n", WORD),
        (".netrc", 'default login ada password "wren 4471"', "wren 4471"),
        (".npmrc", f"//packages.example/:_authToken={WORD}\n", WORD),
        (".npmrc", f"_auth={encoded(f'ada:{WORD}')}\n", WORD),
        (".pypirc", f"[main]\nusername = ada\npassword = {WORD}\n", WORD),
        (".git-credentials", f"https://ada:{WORD}@git.example\n", WORD),
        (".pgpass", "db:5432:*:ada:wren\\:4471\n", "wren:4471"),
        ("id_rsa", BLOCK, LINES[2]),
        ("master.key", f"{RANDOM}\n", RANDOM),
        ("master.key", f"{LINES[0][:43]}=\n", f"{LINES[0][:43]}="),
        (
            "credentials",
            f"[default]\naws_secret_access_key = /{LINES[0][:39]}\n",
            f"/{LINES[0][:39]}",
        ),
        ("config", f"users:\n- user:\n    token: {WORD}\n", WORD),
        ("config", f"users:\n- user:\n    client-key-data: {encoded(BLOCK)}\n", LINES[1]),
        ("cache.json", json.dumps({"accessToken": WORD}, indent=2), WORD),
        ("cache.json", json.dumps({"password": "wrén 4471 🐦"}), "wrén 4471 🐦"),
        ("cache.json", '{"password": "wren\\u00264471"}', "wren&4471"),
        ("config", f"users:\n- token: >-\n    {WORD}\n  name: ada\n", WORD),
        ("config", "password: 'wren''s 4471'\n", "wren's 4471"),
        (".netrc", f"machine a\0 password {WORD}\0\n", WORD),
    ],
    ids=lambda each: each[:16],
)
def test_a_files_secret_is_learned(tmp_path, name, text, secret, encoding, newline):
    assert MARK.fullmatch(learned(tmp_path / name, text, encoding, newline).redact(secret))


ORDINARY = {
    "DEBUG": "true",
    "PORT": "3000",
    "APP_NAME": "A Rather Long Name For An Application",
    "API_URL": "https://api.example.com/v1/customers",
    "DATABASE_URL": "postgres://postgres:postgres@localhost:5432/app_development",
    "BUCKET": "my-company-uploads-eu-west-1",
    "MODEL": "claude-sonnet-5-5-20260101",
    "TOKEN_URL": "https://login.example.com/oauth2/token",
    "TOKEN_TTL": "86400000",
    "SSH_KEY": "~/.ssh/id_ed25519",
    "SSH_AUTH_SOCK": "/run/user/1000/agent.1234",
    "USE_AUTH": "false",
    "API_KEY": "changeme",
    "GIT_AUTHOR_NAME": "Ada Lovelace",
    "GITHUB_SHA": RANDOM,
    "MOOTHALL_MODEL": "openai:qwen3",
    "PWD": "/home/ada/app",
}


def test_ordinary_settings_are_not_masked(tmp_path):
    text = "".join(f"{name}={value}\n" for name, value in ORDINARY.items())
    redactor = learned(tmp_path / ".env", f"# Secrets: never commit these\n{text}")
    learn_environment(redactor, ORDINARY)
    text += "never commit these"
    assert redactor.redact(text) == text


def test_a_yaml_block_ends_with_its_indentation(tmp_path):
    text = f"user:\n  token: |\n    {WORD}\n  region: eu-west-1\n"
    redacted = learned(tmp_path / "config", text).redact(text)
    assert redacted == text.replace(WORD, "[redacted:token]")


def test_certificates_and_public_keys_are_not_masked(tmp_path):
    certificate = BLOCK.replace("PRIVATE KEY", "CERTIFICATE")
    for name, text in (("a.pem", certificate), ("id_rsa.pub", LINES[0]), ("known_hosts", LINES[0])):
        assert learned(tmp_path / name, text).redact(text) == text


def test_the_environment_is_learned_by_name(tmp_path):
    (tmp_path / "mounted").write_text("wren-0003\n")
    variables = {
        "PGPASSWORD": "wren-0001",
        "https_proxy": "http://ada:wren-0002@proxy:3128",
        "OPENAI_API_KEY_FILE": str(tmp_path / "mounted"),
        "BUILD": RANDOM,
    }
    learn_environment(redactor := Redactor(), variables)
    assert redactor.redact(f"wren-0001 wren-0002 wren-0003 {RANDOM}") == (
        f"[redacted:PGPASSWORD] [redacted:https_proxy] [redacted:OPENAI_API_KEY] {RANDOM}"
    )


def test_what_cannot_be_read_as_text_is_passed_over(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "binary").write_bytes(random.Random(3).randbytes(MAX_FILE_BYTES))
    redactor = Redactor()
    for name in ("fifo", "loop", "binary", "missing", ".", "a\0b"):
        learn_file(redactor, tmp_path / name)
    assert redactor.redact(WORD) == WORD


@pytest.mark.parametrize(
    "unit", ["a", "\n", " ", 'A="\n', "A=://:", '"a":"', "password ", "TOKEN=/a", " a: |\n", "A=''"]
)
@pytest.mark.parametrize("name", [".env", ".netrc"])
def test_only_the_start_of_a_huge_file_is_read(tmp_path, name, unit):
    line = "password {}" if name == ".netrc" else "TOKEN={}"
    text = "\n".join([line.format("wren-0001"), unit * MAX_FILE_BYTES, line.format("wren-0002")])
    redacted = learned(tmp_path / name, text).redact("wren-0001 wren-0002")
    assert MARK.sub("*", redacted) == "* wren-0002"
