import { Component } from "preact";
import { origin } from "../../room/notices";
import { say } from "../../room/sentence";
import type { Entry as EntryData, Notice, Subject } from "../../room/view";
import { oneLine } from "../../text/visible";
import { go } from "../navigation";
import { Markdown, Name, Plain, Said } from "../Text";
import { Changes } from "./Changes";
import { Tool } from "./Tool";
import type { Place } from "./Unfolding";

const TIME = new Intl.DateTimeFormat(undefined, { hour: "numeric", minute: "2-digit" });

interface Props extends Place {
  entry: EntryData;
  /** The entry before it is not the agent's. */
  leads: boolean;
}

export function isAgents(entry: EntryData | undefined): boolean {
  return entry?.kind === "reply" || entry?.kind === "tool";
}

function Note({ notice: { sentence, quoted, bad, about } }: { notice: Notice }) {
  const told = (
    <>
      <Said sentence={sentence} /> {about && <Open about={about} />}
    </>
  );
  if (quoted === undefined) return <p class={bad ? "entry note bad" : "entry note"}>{told}</p>;
  return (
    <div class="entry chat">
      <p class="quoting">{told}</p>
      <div class="said">
        <Plain text={quoted} />
      </div>
    </div>
  );
}

function Open({ about: { threadId, proposalId } }: { about: Subject }) {
  return (
    <button type="button" class="link" onClick={() => go({ threadId, proposalId })}>
      Open {proposalId ?? threadId}
    </button>
  );
}

/** One entry of the conversation, redrawn only when it is replaced. */
export class Entry extends Component<Props> {
  override shouldComponentUpdate(next: Props): boolean {
    return next.entry !== this.props.entry || next.leads !== this.props.leads;
  }

  override render({ entry, place, leads, unfolded }: Props) {
    if (entry.kind === "notice") return <Note notice={entry} />;
    if (entry.kind === "changes")
      return <Changes changed={entry.changed} place={place} unfolded={unfolded} />;
    if (entry.kind === "reply" || entry.kind === "tool") {
      return (
        <div class={`entry ${entry.kind}`}>
          {leads && <div class="byline agent">Agent</div>}
          {entry.kind === "reply" ? (
            <Markdown text={entry.text} />
          ) : (
            <Tool entry={entry} place={place} unfolded={unfolded} />
          )}
        </div>
      );
    }
    return (
      <div class={`entry ${entry.kind}`}>
        <div class="byline">
          <Name who={entry.author} />
          {entry.kind === "chat" && (
            <span>
              <Said sentence={entry.to ? say`privately to ${entry.to}` : say`in chat`} />
            </span>
          )}
          {entry.kind === "prompt" && entry.task && <span>{oneLine(origin(entry.task))}</span>}
          <time>{TIME.format(entry.at)}</time>
        </div>
        <div class="said">
          <Plain text={entry.text} />
        </div>
      </div>
    );
  }
}
