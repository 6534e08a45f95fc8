// A tool call as one line, which unfolds to the whole command or change and what came of it.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Answer, Choice, ToolOutcome } from "../../gen/events_pb";
import { diffOf } from "../../room/tools";
import type { ToolEntry } from "../../room/view";
import { oneLine, visible } from "../../text/visible";
import { Icon } from "../Icon";
import { Diff, Exact } from "../Text";

const LIVE_LINES = 6;
const SHORT_SUBJECT = 24;

interface Props {
  entry: ToolEntry;
  place: number;
  unfolded: Set<number>;
}

export function Tool({ entry, place, unfolded }: Props) {
  const [open, setOpen] = useState(unfolded.has(place));
  const pressed = useRef<HTMLElement | null>(null);
  // The last line of the conversation would unfold out of sight.
  useLayoutEffect(() => {
    if (open) pressed.current?.parentElement?.scrollIntoView({ block: "nearest" });
  }, [open]);
  const toggle = ({ currentTarget }: { currentTarget: HTMLElement }) => {
    pressed.current = currentTarget;
    if (!unfolded.delete(place)) unfolded.add(place);
    setOpen(!open);
  };
  const state = stateOf(entry);
  const tail = entry.output.trimEnd().split("\n").slice(-LIVE_LINES).join("\n");
  return (
    <>
      <button type="button" class="tool-line" aria-expanded={open} onClick={toggle}>
        <Icon name="fold" />
        <span class="tool-name">{oneLine(entry.tool)}</span>{" "}
        <span class="subject">{oneLine(entry.subject.slice(0, 200).replaceAll("\n", " ↵ "))}</span>{" "}
        <span class={`state ${state}`}>{state}</span>
      </button>
      {open && <Details entry={entry} />}
      {!open && state === "running" && tail && (
        <div class="tool-details">
          <pre class="code output">{visible(tail)}</pre>
        </div>
      )}
    </>
  );
}

function Details({ entry }: { entry: ToolEntry }) {
  const diff = diffOf(entry);
  const facts = [
    entry.decision?.answer === Answer.ALLOWED && "The host allowed it.",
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
