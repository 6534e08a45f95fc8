import base64
import json
import os
import random
import string

import pytest

from moothall_hostd.redaction.finders.finder import MARK
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.redaction.sources import learn_environment, learn_file, learn_setting

LONG = 300 << 10
WORD = "wren-4471"
LINES = base64.encodebytes(random.Random(1).randbytes(200)).decode().split()
RANDOM = random.Random(2).randbytes(16).hex()
EDGE = "-----{} PRIVATE" + " KEY-----"
BLOCK = "\n".join([EDGE.format("BEGIN"), *LINES, EDGE.format("END")])


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def learned(path, text, encoding="utf-8", newline="\n", **options):
    path.write_text(text, encoding=encoding, newline=newline)
    learn_file(redactor := Redactor(), path, **options)
    return redactor


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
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
    "CACHE_KEY": "products",
    "AWS_REGION": "us-east-1",
    "AMI_ID": "ami-0c55b159cbfafe1f0",
    "LOCAL_MODEL": "Qwen3-235B-A22B-Instruct-2507",
    "GITHUB_TOKEN": "$github_token_of_ada",
}


def test_ordinary_settings_are_not_masked(tmp_path):
    text = "".join(f"{name}={value}\n" for name, value in ORDINARY.items())
    redactor = learned(tmp_path / ".env", f"# Secrets: never commit these\n{text}")
    learn_environment(redactor, ORDINARY)
    for name, value in ORDINARY.items():
        learn_setting(redactor, name, value)
    text += "never commit these"
    assert redactor.redact(text) == text


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("APP_KEY", "SomeRandomString"), ("BASIC_AUTH", "ada:hunter2"), ("HASH_SALT", "pepper")),
        *(("SESSION_KEY", "current_user_session_id"), ("S3_KEY", "uploads/images")),
    ],
)
def test_words_that_may_be_a_secret_are_masked_after_their_name_alone(tmp_path, name, value):
    redactor = learned(tmp_path / ".env", f"{name}={value}\n")
    for around in ("{}={}", '.env:3:export {}="{}"', "  {}: {}\n", '{{"{}": "{}"}}'):
        text, expected = (around.format(name, x) for x in (value, f"[redacted:{name}]"))
        assert redactor.redact(text) == expected
    code = f'{name} = "{value}"\nget({value})'
    assert redactor.redact(code) == code


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("DB_PASSWORD", "hunter2"), ("DB_PASSWORD_RO", "Sunshine12"), ("APP_ID", RANDOM)),
        *(("JWT_KEY", "my-very-secret-jwt-key"), ("MNEMONIC", "able about above absent absorb")),
    ],
)
def test_a_secret_that_a_person_made_up_is_masked_with_no_label(tmp_path, name, value):
    assert MARK.fullmatch(learned(tmp_path / ".env", f"{name}={value}\n").redact(value))


@pytest.mark.parametrize("text", ["secret: {}\n", "Source(user=ada, secret={}, port=1)"])
def test_a_weak_secret_is_masked_in_settings_and_logs(tmp_path, text):
    redactor = learned(tmp_path / ".env", "JWT_SECRET=supersecret\n")
    assert redactor.redact(text.format("supersecret")) == text.format("[redacted:JWT_SECRET]")


def test_a_short_random_key_is_not_taken_for_words():
    keys = ["".join(random.Random(x).choices(string.ascii_letters, k=16)) for x in range(200)]
    redactor = Redactor()
    for key in keys:
        learn_environment(redactor, {"STRIPE_KEY": key})
    assert [key for key in keys if key in redactor.redact(key)] == []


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
    (tmp_path / "binary").write_bytes(random.Random(3).randbytes(LONG))
    redactor = Redactor()
    for name in ("fifo", "loop", "binary", "missing", ".", "a\0b"):
        learn_file(redactor, tmp_path / name)
    assert redactor.redact(WORD) == WORD


@pytest.mark.parametrize(
    "unit", ["a", "\n", " ", 'A="\n', "A=://:", '"a":"', "password ", "TOKEN=/a", " a: |\n", "A=''"]
)
@pytest.mark.parametrize("name", [".env", ".netrc"])
def test_a_long_file_is_read_to_its_end(tmp_path, name, unit):
    line = "password {}" if name == ".netrc" else "TOKEN={}"
    text = "\n".join(
        [line.format("wren-0001"), unit * (LONG // len(unit)), line.format("wren-0002")]
    )
    redacted = learned(tmp_path / name, text).redact("wren-0001 wren-0002")
    assert MARK.sub("*", redacted) == "* *"


def test_a_key_is_learned_and_a_certificate_is_not_wherever_a_long_file_has_them(tmp_path):
    bodies = [base64.encodebytes(random.Random(x).randbytes(1500)).decode() for x in range(150)]
    blocks = [f"{EDGE.format('BEGIN')}\n{body}{EDGE.format('END')}\n" for body in bodies]
    keys = learned(tmp_path / "keys.pem", "".join(blocks))
    assert not MARK.sub("", keys.redact("".join(bodies))).strip()
    bundle = "".join(blocks).replace("PRIVATE KEY", "CERTIFICATE")
    assert learned(tmp_path / "bundle.pem", bundle).redact(bundle) == bundle


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("Authorization", f"Bearer {WORD}", WORD),
        ("X-Api-Key", WORD, WORD),
        ("ANYTHING", RANDOM, RANDOM),
        ("DATABASE_URL", f"postgres://app:{WORD}@db/app", WORD),
    ],
)
def test_a_setting_is_learned_by_its_name_or_its_look(name, value, secret):
    learn_setting(redactor := Redactor(), name, value)
    assert MARK.fullmatch(redactor.redact(secret))


@pytest.mark.parametrize(
    ("name", "text", "secret"),
    [
        ("qa.env", f"export STRIPE_KEY={RANDOM}\n", RANDOM),
        ("local_settings.py", f"DATABASES = {{'default': {{'PASSWORD': '{WORD}'}}}}", WORD),
        ("local_settings.py", 'SECRET_KEY: str = "my-local-dev-words"', "my-local-dev-words"),
        ("wp-config.php", f"define( 'DB_PASSWORD', '{WORD}' );", WORD),
        ("database.yml", "production:\n  password: four plain words here", "four plain words here"),
        (".yarnrc.yml", f'npmAuthToken: "{WORD}"', WORD),
        ("qa.tfvars", f'db_password = "{WORD}"', WORD),
        ("logins.json", json.dumps({"auths": {"a": {"auth": encoded(f"ada:{WORD}")}}}), WORD),
        ("account.json", json.dumps({"private_key": BLOCK}), LINES[1]),
        ("config", f"[sendemail]\n\tsmtpPass = {'qhzx' * 4}\n", "qhzx" * 4),
        ("config", f'[remote "origin"]\n\turl = https://{RANDOM}@git.example/a\n', RANDOM),
        ("bundle.js", f'var a=1,c={{apiKey:"{RANDOM}"}};', RANDOM),
        ("app.log", "ok\n" * LONG + f"12:00 connecting to redis://:{WORD}@cache\n", WORD),
        ("dump.json", "{},\n" * LONG + json.dumps({"password": WORD}), WORD),
    ],
    ids=lambda each: each[:16],
)
def test_a_private_files_secret_is_learned(tmp_path, name, text, secret):
    assert MARK.fullmatch(learned(tmp_path / name, text, private=True).redact(secret))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("app.log", f"request_id={RANDOM}\n{RANDOM}\ntoken: expired at 12:00\nkey: {RANDOM}\n"),
        ("notes.md", "password = get_password(user)\ntoken = self.access_token\nsecret: unknown"),
        ("client.py", 'token = other_2_token\nINVALID_TOKEN = "invalid_token_error"\n'),
        ("local_settings.py", 'SECRET_KEY = os.environ["KEY"]\nPASSWORD = base.password_v2\n'),
        ("de.json", json.dumps({"password": "Passwort", "forgotPassword": "Passwort vergessen?"})),
        ("index.json", json.dumps({"key": RANDOM, "cache_key": RANDOM, "etag": RANDOM})),
        ("dump.sql", f"INSERT INTO orders VALUES ('{RANDOM}');\n"),
        ("core", f"\0\npassword={WORD}\n"),
    ],
    ids=lambda each: each[:16],
)
def test_a_private_files_words_code_and_ids_are_not_learned(tmp_path, name, text):
    assert learned(tmp_path / name, text, private=True).redact(text) == text


def test_terraforms_state_teaches_its_passwords_and_not_its_ids(tmp_path):
    text = json.dumps({"ami": "ami-0c55b159cbfafe1f0", "master_password": WORD}, indent=2)
    redacted = learned(tmp_path / "terraform.tfstate", text).redact(text)
    assert redacted == text.replace(WORD, "[redacted:master_password]")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".env", "DB_PASSWORD=shop\n"),
        (".pypirc", "[main]\npassword = shop\n"),
        (".netrc", "machine db login ada password shop\n"),
        (".pgpass", "db:5432:*:ada:shop\n"),
        (".npmrc", "//packages.example/:_authToken=shop\n"),
    ],
)
def test_a_weak_password_is_masked_when_its_own_file_is_printed(tmp_path, name, text):
    redactor = learned(tmp_path / name, text)
    assert "shop" not in redactor.redact(text)
    assert redactor.redact("import shop") == "import shop"
