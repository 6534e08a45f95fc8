// One file's unified diff as lines with their numbers.

export interface Line {
  /** A "place" is git's own line: where a hunk starts, a mode, or "Binary files differ". */
  kind: "added" | "removed" | "same" | "place";
  text: string;
  /** Its number in the file as it was, and as it would be. */
  before?: number;
  after?: number;
}

const HUNK = /^@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@/;
// The page gives the file's name itself.
const NAMING = /^(diff --git|index|---|\+\+\+|(new|deleted) file mode 100644$)/;

/** Only a line feed ends a line, and every line of the file has a mark, so none can pose as git's. */
export function linesOf(diff: string): Line[] {
  const lines: Line[] = [];
  let [inHunk, before, after] = [false, 0, 0];
  for (const whole of diff ? diff.replace(/\n$/, "").split("\n") : []) {
    const [mark, text, hunk] = [whole.charAt(0), whole.slice(1), HUNK.exec(whole)];
    if (hunk) [inHunk, before, after] = [true, Number(hunk[1]), Number(hunk[2])];
    // A file that became a link is told as a removal and then a creation.
    if (whole.startsWith("diff --git ")) inHunk = false;
    if (inHunk && mark === "+") lines.push({ kind: "added", text, after: after++ });
    else if (inHunk && mark === "-") lines.push({ kind: "removed", text, before: before++ });
    else if (inHunk && mark === " ")
      lines.push({ kind: "same", text, before: before++, after: after++ });
    else if (inHunk || !NAMING.test(whole)) lines.push({ kind: "place", text: whole });
  }
  return lines;
}
