// A tool call as one line, which unfolds to the whole command or change and what came of it.

import { Answer, Choice, ToolOutcome } from "../../gen/events_pb";
import { diffOf } from "../../room/tools";
import type { ToolEntry } from "../../room/view";
import { visible } from "../../text/visible";
import { Diff, Exact } from "../Text";
import { type Place, Unfolding } from "./Unfolding";

const LIVE_LINES = 6;
const SHORT_SUBJECT = 24;

export function Tool({ entry, ...place }: Place & { entry: ToolEntry }) {
  const state = stateOf(entry);
  const tail = entry.output.trimEnd().split("\n").slice(-LIVE_LINES).join("\n");
  const live = state === "running" && tail && (
    <div class="tool-details">
      <pre class="code output">{visible(tail)}</pre>
    </div>
  );
  return (
    <Unfolding
      {...place}
      name={entry.tool}
      subject={entry.subject.slice(0, 200).replaceAll("\n", " ↵ ")}
      state={<span class={`state ${state}`}>{state}</span>}
      below={(open) => (open ? <Details entry={entry} /> : live)}
    />
  );
}

function Details({ entry }: { entry: ToolEntry }) {
  const diff = diffOf(entry);
  const facts = [
    entry.decision?.answer === Answer.ALLOWED && "The host allowed it.",
    entry.decision?.unsandboxed && "It ran outside the sandbox.",
    entry.sandboxed &&
      `It ran in the sandbox${entry.decision?.network ? ", with the network" : ""}.`,
  ].filter(Boolean);
  return (
    <div class="tool-details">
      {(entry.subject.length > SHORT_SUBJECT || entry.tool === "bash") && (
        <div class="code">
          <Exact text={entry.subject} lines={entry.tool === "bash"} />
        </div>
      )}
      {entry.card?.message && (
        <div class="code">
          <Exact text={entry.card.message} lines />
        </div>
      )}
      {diff && <Diff diff={diff} />}
      {entry.output && (
        <pre class="code output" tabIndex={0}>
          {visible(entry.output.trimEnd())}
        </pre>
      )}
      {facts.length > 0 && <p>{facts.join(" ")}</p>}
    </div>
  );
}

function stateOf({ outcome, started, decision }: ToolEntry): string {
  if (outcome === undefined) return started || decision ? "running" : "waiting";
  if (outcome === ToolOutcome.SUCCEEDED) return "done";
  if (outcome === ToolOutcome.INTERRUPTED) return "interrupted";
  if (outcome !== ToolOutcome.REFUSED) return "failed";
  if (decision?.answer === Answer.LAPSED) return "lapsed";
  if (decision?.answer === Answer.WITHDRAWN) return "withdrawn";
  return decision?.choice === Choice.BLOCK ? "blocked" : "refused";
}
