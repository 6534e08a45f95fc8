// Every thread, and which of them need this member. The order never changes under a finger.

import { ops } from "../../client/operations";
import type { Visit } from "../../client/visit";
import { counted } from "../../room/sentence";
import type { Thread } from "../../room/thread";
import { oneLine } from "../../text/visible";
import { mayStartThread } from "../composer/recipients";
import { Icon } from "../Icon";
import { go } from "../navigation";
import { type Standing, standingOf } from "./standing";
import type { Unread } from "./unread";

const CLOSED_LISTED = 50;

export interface Row {
  thread: Thread;
  standing: Standing;
}

/** The main thread, and then the others from the oldest. */
export function rowsOf(visit: Visit, unread: Unread): Row[] {
  const { main, threads } = visit.view;
  const row = (thread: Thread) => ({
    thread,
    standing: standingOf(visit, thread, unread(thread).length > 0),
  });
  const first = row(main);
  const chat = unread(main).filter((entry) => entry.kind === "chat").length;
  if (chat && first.standing.tone !== "yours") {
    first.standing = { words: counted(chat, "new message"), tone: "yours" };
  }
  return [first, ...[...threads.values()].map(row)];
}

interface Props {
  visit: Visit;
  rows: Row[];
  current?: Thread;
  /** It matters on a narrow page only. */
  shown: boolean;
}

export function ThreadList({ visit, rows, current, shown }: Props) {
  const item = (row: Row) => (
    <Item key={row.thread.id} visit={visit} {...row} isCurrent={row.thread === current} />
  );
  const closed = rows.filter(({ thread }) => thread.isClosed).slice(-CLOSED_LISTED);
  return (
    <nav id="threads" class={shown ? "shown" : ""} aria-label="Threads">
      {mayStartThread(visit) && (
        <button type="button" class="primary" onClick={() => go({})}>
          <Icon name="plus" /> New thread
        </button>
      )}
      <div class="thread-rows">
        <ul>{rows.filter(({ thread }) => !thread.isClosed).map(item)}</ul>
        {closed.length > 0 && (
          <details>
            <summary>Closed</summary>
            <ul>{closed.reverse().map(item)}</ul>
          </details>
        )}
      </div>
    </nav>
  );
}

function Item({ visit, thread, standing, isCurrent }: Row & { visit: Visit; isCurrent: boolean }) {
  const { id, title, owner, openProposal } = thread;
  const whose = owner === visit.view.me ? "you" : oneLine(visit.view.person(owner).name);
  const toReview = visit.may(ops.decideProposal) ? openProposal?.opened.proposalId : undefined;
  const proposalId = visit.view.cardsOf(thread).length ? undefined : toReview;
  return (
    <li>
      <button
        type="button"
        aria-current={isCurrent}
        onClick={() => go({ threadId: id, proposalId })}
      >
        <bdi class="gist title">{id ? oneLine(title) : "Main thread"}</bdi>{" "}
        <span class="gist whose">
          {id ? `${id} · ` : "Live files, chat"}
          {id && <bdi>{whose}</bdi>}
        </span>{" "}
        <span class={`standing ${standing.tone}`}>{standing.words}</span>
      </button>
    </li>
  );
}
