"""Every key here is made up, and put together as the tests run."""

import base64
import json
import random
import string
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moothall.checkpoint.tokens import Tokens
from moothall.clock import SYSTEM_CLOCK
from moothall_hostd.redaction.finders.finder import LONGEST, MARK
from moothall_hostd.redaction.finders.known_values import KnownValues
from moothall_hostd.redaction.redactor import Redactor
from support import ROOT


def noise(length, letters=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(letters, k=length))


def armour(edge):
    return f"-----{edge} RSA PRIVATE" + " KEY-----"


BODY = base64.encodebytes(random.Random(1).randbytes(250)).decode().split()
BLOCK = "\n".join([armour("BEGIN"), *BODY, armour("END")])
KEYS = {
    "anthropic-key": "sk-" + "ant-api03-" + noise(90),
    "openai-key": "sk-" + "proj-" + noise(120),
    "api-key": "sk-" + noise(48),
    "google-key": "AIza" + "Sy" + noise(33),
    "github-token": "ghp" + "_" + noise(36),
    "aws-key": "AKIA" + noise(16).upper(),
    "slack-token": "xoxb" + "-1234567890-" + noise(24),
    "npm-token": "npm" + "_" + noise(36),
    "jwt": ".".join(["eyJ" + noise(20), "eyJ" + noise(60), noise(43)]),
    "private-key": BLOCK,
}
VALUES = {
    "PLAIN": "nightjar-4471",
    "LONGER": "nightjar-4471-and-more",
    "PHRASE": "correct horse battery staple",
    "AWKWARD": 'tö"p\\s/é😀\\',
    "NUMBER": "4471902288",
    "FRAGMENT": 'one", "two',
    "BRACKET": "]wren-81[",
    "LINES": "first-line-17\n  second-line-18\nend",
    "INSIDE": "acted:PLAIN",
}
WEAK = {"DB_PASSWORD": "shop", "API_TOKEN": "my_shop", "PIN": "4471"}


def taught(values=VALUES):
    redactor = Redactor()
    for name, value in values.items():
        redactor.learn(name, value)
    return redactor


REDACTOR = taught(VALUES | WEAK)
REDACTOR.learn_after_name("APP_KEY", "open-sesame")
_WHOLE = [
    *KEYS.values(),
    *VALUES.values(),
    *WEAK.values(),
    *("PASSWORD=", "password: ", "--password ", "token", " -p", " -u a:", "APP_KEY=", "open-"),
    "sesame",
    *BODY[:2],
    *(armour("BEGIN"), armour("END"), "[redacted:PLAIN]", "[redacted:", "x" * 150),
    *("Authorization: ", "Bearer ", "Basic ", noise(24), "https://", "ada:", "pw-9@", "@", "sk-"),
    *' \n\\"{}[],:.-=e1né',
]
whole = st.sampled_from(_WHOLE)
cut = st.builds(
    lambda text, at, head: text[:at] if head else text[at:],
    whole,
    st.integers(0, 40),
    st.booleans(),
)
texts = st.lists(whole | cut, max_size=12).map("".join)
documents = st.recursive(
    texts | st.sampled_from([4471902288, -4471902288, 14471902288, 4471902288.5, True, None]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
json_texts = st.builds(
    lambda each, plain: json.dumps([each], ensure_ascii=plain), documents, st.booleans()
)


def streamed(text, sizes, redactor=REDACTOR):
    stream, out, at = redactor.stream(), [], 0
    while at < len(text):
        size = sizes[len(out) % len(sizes)]
        out.append(stream.feed(text[at : at + size]))
        at += size
    return "".join([*out, stream.finish()])


@settings(max_examples=400)
@given(texts | json_texts, st.lists(st.integers(1, 60), min_size=1, max_size=5))
def test_a_stream_gives_what_the_whole_gives_and_a_second_pass_changes_nothing(text, sizes):
    redacted = REDACTOR.redact(text)
    assert streamed(text, sizes) == streamed(text, [1]) == redacted
    assert REDACTOR.redact(redacted) == redacted
    assert VALUES["PHRASE"] not in redacted
    assert KEYS["github-token"] not in redacted


@settings(max_examples=300)
@given(json_texts)
def test_json_stays_json(text):
    assert isinstance(json.loads(REDACTOR.redact(text)), list)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"a": "x\\nightjar-4471"}', '{"a": "x\\n[redacted:PLAIN]"}'),
        ('{"a": 4471902288, "b": 44719022880}', '{"a": "[redacted:NUMBER]", "b": 44719022880}'),
        ('["one", "two"]', '["[redacted:FRAGMENT]", "[redacted:FRAGMENT]"]'),
        ('"pin" 4471902288.', '"pin" "[redacted:NUMBER]".'),
        ("4471902288\n", "[redacted:NUMBER]\n"),
    ],
)
def test_a_value_that_meets_the_syntax_of_json(text, expected):
    assert REDACTOR.redact(text) == expected


def test_broken_json_is_not_mended():
    redacted = taught({"A": "wren\\q-4471"}).redact('{"a": "wren\\q-4471"}')
    assert redacted == '{"a": "[redacted:A]\\[redacted:A]"}'


@pytest.mark.parametrize("name", VALUES)
def test_a_known_value_is_found_plain_and_escaped(name):
    expected = f"a [redacted:{name}] b"
    assert REDACTOR.redact(f"a {VALUES[name]} b") == expected
    assert MARK.search(expected)
    for plain in (True, False):
        arguments = json.dumps({"command": f"a {VALUES[name]} b"}, ensure_ascii=plain)
        assert json.loads(REDACTOR.redact(arguments)) == {"command": expected}


def test_the_lines_of_a_value_are_found_alone():
    redactor = taught({"KEY": BLOCK})
    assert redactor.redact(f"id:3:{BODY[1]}\r\n-{BODY[-1]}\n") == (
        "id:3:[redacted:KEY]\r\n-[redacted:KEY]\n"
    )
    assert redactor.redact(f"startswith({armour('BEGIN')!r})") == f"startswith({armour('BEGIN')!r})"


@pytest.mark.parametrize("name", KEYS)
@pytest.mark.parametrize(
    "around", ["It is {}.", "-{}\n", "\x1b[31m{}\x1b[0m", "a\\n{}", "鍵{}です"]
)
def test_a_key_is_known_by_its_shape(name, around):
    assert Redactor().redact(around.format(KEYS[name])) == around.format(f"[redacted:{name}]")


def test_moothalls_own_tokens_are_known_by_their_shape():
    token = Tokens("room", SYSTEM_CLOCK).issue("host", "host")
    assert Redactor().redact(token) == "[redacted:moothall-token]"


@pytest.mark.parametrize(
    ("around", "secret", "name"),
    [
        ("origin\thttps://ada:{}@git.example/a.git (fetch)", "p@ss:w0rd", "password"),
        ("redis://:{}@cache:6379", "wren", "password"),
        ("postgres://ada:{}@db", "contraseña", "password"),
        ("> Authorization: Bearer {}\r\n", "abc123def456", "credential"),
        ("authorization: basic {}", base64.b64encode(b"ada:wren!!").decode(), "credential"),
        ("KeyError({{'Authorization': 'token {}'}})", noise(40, "0123456789abcdef"), "credential"),
        ("Illegal header value b'Bearer {}\\n'", noise(32), "credential"),
        ('{{"x-api-key": "{}"}}', noise(32), "credential"),
        ("aws_secret_access_key = {}", noise(40), "credential"),
    ],
)
def test_a_secret_is_known_by_its_place(around, secret, name):
    assert Redactor().redact(around.format(secret)) == around.format(f"[redacted:{name}]")


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"{number}\t+{line}\r\n" for number, line in enumerate(BLOCK.split("\n"))),
        json.dumps({"private_key": BLOCK}),
        json.dumps(BLOCK.split("\n"), indent=2),
        BLOCK.replace("\n", " "),
        "\n".join([armour("BEGIN"), *BODY[:-1]]),
    ],
    ids=["numbered", "escaped", "listed", "one line", "cut short"],
)
def test_a_private_key_is_found_however_it_is_laid_out(text):
    redacted = Redactor().redact(text)
    assert not [line for line in BODY if line in redacted]


@pytest.mark.parametrize(
    "text",
    [
        'headers = {"Authorization": f"Bearer {token}"}',
        "authorization = request.headers.authorization_v2",
        "curl -H 'Authorization: Bearer YOUR_ACCESS_TOKEN' -H \"x-api-key: $KEY\"",
        "Authorization: Basic authentication is the bearer of bad news",
        "postgres://user:password@db postgres://app:${DB_PASSWORD}@db ftp://%s:%s@host",
        "http://localhost:3000/@ada http://localhost:3000?to=ada@example.com ssh://git@host:22/a",
        f"task-{noise(32)} sk-learn-is-a-library-for-2-things npm_config_registry",
        f'"integrity": "sha512-{base64.b64encode(random.Random(2).randbytes(1 << 18)).decode()}"',
        f"{armour('BEGIN')} as of commit {noise(40, '0123456789abcdef')}",
        'f"postgresql://{user}:{quote(pw)}@{host}" `db://${user}:${encode(a.b)}@${host}`',
        "f'db://{user}:{pw!s}@{host}' db://%v:%v@host db://$1:$2@host db://app:pre_${PW}@host",
        f"docker://alpine:3.19@sha256:{noise(64, '0123456789abcdef')}",
        "AGogA0QASIAAAAAAAAAAEEDEIwIIAQrA3ghCCAEKwNg",
        "a lone \ud800 surrogate and a \0",
    ],
    ids=lambda text: ascii(text[:24]),
)
def test_ordinary_text_is_left_alone(text):
    assert REDACTOR.redact(text) == text


@pytest.mark.parametrize(
    "around",
    [
        "DB_PASSWORD={}",
        ".env:3:export PGPASSWORD='{}' # ours\r\n",
        "It has `DB_PASSWORD={}`, and (MYSQL_PWD={}).",
        "    POSTGRES_PASSWORD: {}\n",
        '{{"dbPassword": "{}"}}',
        '"{{\\"password\\": \\"{}\\"}}"',
        "connect(user='ada', password='{}')",
        'os.getenv("DB_PASSWORD", "{}")',
        "psql --password {} --host db",
        "Server=db;Password={};Pooling=true",
        "CREATE USER ada PASSWORD '{}';",
        "<password>{}</password>",
        "| DB_PASSWORD | {} |",
        "server -password {}",
        "+ mysql -uroot -p{} orders",
        "curl -u ada:{} localhost; curl --user 'ada:{}' localhost",
    ],
)
def test_a_weak_password_is_masked_where_it_stands_as_one(around):
    text, expected = (around.format(x, x) for x in ("shop", "[redacted:DB_PASSWORD]"))
    assert REDACTOR.redact(text) == streamed(text, [1]) == expected


@pytest.mark.parametrize(
    "text",
    [
        "import shop.db; open('shop/a.py'); my_shop = Shop(4471)",
        "DB_NAME=shop DB_PASSWORD=shopping PASSWORD_FILE=shop PASSWORD=shop/secret.txt",
        "mkdir -p shop; cc -pshopping my-pshop; docker run -u 1000 shop",
        "connect(password=shop) password = shop.password; password = shop()",
        "bypass = shop\ntoken = shop\nthe password shop sells ['password', 'shop']",
    ],
)
def test_a_weak_password_is_masked_nowhere_else(text):
    assert REDACTOR.redact(text) == text


@given(st.lists(st.text("ab1-", min_size=7, max_size=12), max_size=8), st.data())
def test_known_values_are_found_as_a_plain_search_finds_them(values, data):
    pieces = st.sampled_from([*values, *"ab1-"])
    text = "".join(data.draw(st.lists(pieces, max_size=8))).encode()
    known, at = KnownValues(), data.draw(st.integers(0, len(text)))
    for value in values:
        known.add(value.encode(), b"mark")
    spans = [
        (start, start + len(value))
        for start in range(at, len(text))
        for value in sorted(values, key=len, reverse=True)
        if text.startswith(value.encode(), start)
    ]
    found = known.find(text, at)
    assert ([(found.start, found.end)] if found else []) == spans[:1]


@pytest.mark.parametrize(
    "secret", ["Summer2024!", "P@ssw0rd123!", "SuperSecretPassword123!", "44719022", "open sesame"]
)
def test_a_models_words_are_not_tested_against_what_could_be_guessed(secret):
    redactor = taught({"A": secret, "PASSWORD": "shop", "B": noise(24)})
    text = f"{secret} PASSWORD=shop {noise(24)}"
    assert redactor.redact(text) == "[redacted:A] PASSWORD=[redacted:PASSWORD] [redacted:B]"
    assert redactor.for_model.redact(text) == f"{secret} PASSWORD=shop [redacted:B]"
    assert redactor.for_guest.redact(text) == text


def test_what_a_stream_holds_back_does_not_spell_a_secret_out():
    secret = "k7" + noise(22)
    redactor = taught({"A": secret}).for_model
    for known in range(2, len(secret) - 1):
        right, wrong = (f"Is it {secret[:known]}{letter}" for letter in (secret[known], "Q"))
        assert redactor.stream().feed(right) == redactor.stream().feed(wrong)


def test_this_projects_code_and_lock_files_are_left_alone():
    paths = [
        *ROOT.glob("requirements/*"),
        *ROOT.glob("services/**/*.py"),
        *ROOT.glob("lib/**/*.py"),
    ]
    assert len(paths) > 50
    assert [path for path in paths if REDACTOR.redact(path.read_text()) != path.read_text()] == []


def test_short_and_stock_values_are_not_learned():
    values = ["", "true", "3000", "ollama", "postgres", "changeme", "${OTHER}", "your-key-here"]
    redactor = taught({f"V{number}": value for number, value in enumerate(values)})
    assert redactor.redact(" ".join(values)) == " ".join(values)


def test_a_name_never_breaks_a_mark_or_gives_a_secret_away():
    redactor = taught(
        {'a "b"\n]': "wren-0001", KEYS["aws-key"]: "wren-0002", "wren-0003": "wren-0003"}
    )
    assert redactor.redact("wren-0001 wren-0002 wren-0003") == (
        "[redacted:a_b_] [redacted:secret] [redacted:secret]"
    )


@pytest.mark.parametrize(
    "prose",
    ["Now, the first test - see https://example.com/a: it fails.\n", "これは普通の文章です。" * 5],
)
def test_prose_is_held_back_by_a_word_at_most(prose):
    stream, shown = REDACTOR.stream(), ""
    for count, letter in enumerate(prose, 1):
        shown += stream.feed(letter)
        held = prose[len(shown) : count]
        assert len(held.split()) <= 1
        assert held.isascii()


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "1",
        "eyJ",
        "sk-",
        "ghp" + "_",
        "://a:",
        "-",
        "Authorization=",
        "Bearer ",
        '["\\',
        "nightjar-",
        armour("BEGIN"),
        f"{armour('BEGIN')}\n" + f"{BODY[0]}\n" * 900,
    ],
    ids=lambda unit: f"{unit[:12]}{len(unit)}",
)
def test_little_is_held_of_an_endless_near_match(unit):
    text = unit * (20 * LONGEST // len(unit))
    assert streamed(text, [5000]) == REDACTOR.redact(text)
    stream = REDACTOR.stream()
    for at in range(0, len(text), 5000):
        stream.feed(text[at : at + 5000])
    assert len(stream.finish()) <= 8 * LONGEST


def test_a_value_of_any_length_is_hidden():
    redactor = taught({"LONG": noise(50_000), "LONGER": noise(5 << 20)})
    assert MARK.sub("", streamed(noise(50_000), [999], redactor)) == ""
    assert MARK.sub("", redactor.redact(noise(5 << 20))) == ""


def test_threads_can_learn_and_redact_at_once():
    redactor = Redactor()

    def learn_and_redact(number):
        redactor.learn(f"N{number}", f"wren-{number:04}")
        return redactor.redact(f"wren-{number:04}")

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(learn_and_redact, range(100)))
    assert results == [f"[redacted:N{number}]" for number in range(100)]


@pytest.mark.parametrize("text", ["Hello", "It is done.", "Agent", "token 12 "])
def test_a_stream_does_not_hold_back_what_can_start_no_secret(text):
    assert Redactor().stream().feed(text) == text
