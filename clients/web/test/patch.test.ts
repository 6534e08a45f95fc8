import assert from "node:assert/strict";
import { test } from "node:test";
import { linesOf } from "../src/text/patch";

const brief = (diff: string[]) =>
  linesOf(`${diff.join("\n")}\n`).map(
    (x) => `${x.kind} ${x.before ?? ""}:${x.after ?? ""} ${x.text}`,
  );

test("each line has its number on the sides that hold it", () => {
  const diff = [
    "diff --git a/f b/f",
    "--- a/f",
    "+++ b/f",
    "@@ -8,2 +8,3 @@",
    " a",
    "-b",
    "+c",
    "+d",
  ];
  assert.deepEqual(brief([...diff, "\\ No newline at end of file", "@@ -20 +21 @@", "-e", "+f"]), [
    "place : @@ -8,2 +8,3 @@",
    "same 8:8 a",
    "removed 9: b",
    "added :9 c",
    "added :10 d",
    "place : \\ No newline at end of file",
    "place : @@ -20 +21 @@",
    "removed 20: e",
    "added :21 f",
  ]);
});

test("a file's own lines cannot pass for git's, and a mode is never dropped", () => {
  const head = ["diff --git a/f b/f", "new file mode 100755", "--- /dev/null", "+++ b/f"];
  assert.deepEqual(brief([...head, "@@ -1 +1,2 @@", "--- a/x", "+++ b/x", "+a\r@@ -1 +9 @@"]), [
    "place : new file mode 100755",
    "place : @@ -1 +1,2 @@",
    "removed 1: -- a/x",
    "added :1 ++ b/x",
    "added :2 a\r@@ -1 +9 @@",
  ]);
});
