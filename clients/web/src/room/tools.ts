// A tool call's events as one entry, which grows from the card to the result.

import type { Thread } from "./thread";
import type { ToolEntry } from "./view";

/** What is kept of a running command's output. Its result has the whole. */
const LIVE_CHARACTERS = 8000;

export function toolEntry(thread: Thread, callId: string): ToolEntry | undefined {
  const entry = thread.entries[thread.calls.get(callId)?.place ?? -1];
  return entry?.kind === "tool" ? entry : undefined;
}

export function updateTool(thread: Thread, callId: string, change: Partial<ToolEntry>): void {
  const call = thread.calls.get(callId) ?? { arguments: "" };
  const before: ToolEntry = toolEntry(thread, callId) ?? {
    kind: "tool",
    tool: "",
    // A call that was refused without a card has no event that names its subject.
    subject: change.subject ?? subjectIn(call.arguments),
    arguments: call.arguments,
    started: false,
    sandboxed: false,
    output: "",
  };
  call.place ??= thread.entries.length;
  thread.calls.set(callId, call);
  thread.entries[call.place] = { ...before, ...change };
}

export function addOutput(thread: Thread, callId: string, text: string): void {
  const entry = toolEntry(thread, callId);
  if (entry) updateTool(thread, callId, { output: (entry.output + text).slice(-LIVE_CHARACTERS) });
}

/** The result's diff, or the card's. A new file or an edit with neither is drawn from the call. */
export function diffOf(entry: ToolEntry): string {
  if (entry.diff) return entry.diff;
  if (entry.card) return entry.card.diff;
  const given = textsIn(entry.arguments);
  const marked = (mark: string, text = "") =>
    text ? `${mark}${text.replace(/\n$/, "").replaceAll("\n", `\n${mark}`)}\n` : "";
  if (entry.tool === "edit") return marked("-", given.old) + marked("+", given.new);
  return entry.tool === "write" ? marked("+", given.content) : "";
}

function subjectIn(json: string): string {
  const texts = textsIn(json);
  const { command, pattern, name, source, path, agent } = texts;
  return command ?? pattern ?? name ?? source ?? path ?? agent ?? Object.values(texts)[0] ?? "";
}

function textsIn(json: string): Partial<Record<string, string>> {
  try {
    const fields = Object.entries(JSON.parse(json));
    return Object.fromEntries(
      fields.filter((x): x is [string, string] => typeof x[1] === "string"),
    );
  } catch {
    return {};
  }
}
