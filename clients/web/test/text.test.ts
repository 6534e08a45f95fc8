import assert from "node:assert/strict";
import { test } from "node:test";
import { countdown } from "../src/text/countdown";
import { highlighted } from "../src/text/highlight";
import { exactPieces, oneLine, visible } from "../src/text/visible";

const exact = (text: string, lines = true) =>
  exactPieces(text, { lines })
    .map((x) => (x.spelled ? `[${x.text}]` : x.text))
    .join("");

test("prose keeps its scripts and emoji, and loses what could act", () => {
  const sound = "naïve\tمی\u200cخواهم 👩\u200d💻 ❤\ufe0f\n";
  assert.equal(visible(sound), sound);
  assert.equal(
    visible("a\r\x1b\u202e\u2028\u{e0041}"),
    "a<U+000D><U+001B><U+202E><U+2028><U+E0041>",
  );
  assert.equal(oneLine("a\nb"), "a<U+000A>b");
});

test("on a card nothing is unseen, and a spelled character differs from its spelling", () => {
  assert.equal(exact("a\u00a0b\u200d\ufe0f\u3164"), "a[<U+00A0>]b[<U+200D><U+FE0F><U+3164>]");
  assert.equal(exact("a \\ \n  b\t"), "a \\[<U+0020>]\n  b[<U+0009>]");
  assert.equal(exact("<U+202E>"), "<U+202E>");
  assert.equal(exact("a\nb", false), "a[<U+000A>]b");
});

test("code that a grammar would be slow on stays plain", () => {
  assert.match(highlighted("int a;\n".repeat(1000), "java") ?? "", /hljs-type/);
  for (const unit of ["a", "a ", "\n"])
    assert.equal(highlighted(unit.repeat(4000), "java"), undefined);
});

test("a countdown", () => {
  const shown = [-5, 999, 120_000, 3_661_000].map(countdown);
  assert.deepEqual(shown, ["0:00", "0:01", "2:00", "1:01:01"]);
});
