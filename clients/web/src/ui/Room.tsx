import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { ops } from "../client/operations";
import { Outbox } from "../client/outbox";
import type { Visit } from "../client/visit";
import type { Thread } from "../room/thread";
import { Activity } from "./Activity";
import { Announcer } from "./Announcer";
import { Cards } from "./cards/Cards";
import { AskToWrite } from "./composer/AskToWrite";
import { Composer } from "./composer/Composer";
import { mayStartThread } from "./composer/recipients";
import { Transcript } from "./conversation/Transcript";
import { Ended } from "./Ended";
import { Header, type Panel } from "./Header";
import { useScreen } from "./navigation";
import { People } from "./people/People";
import { ProposalReview } from "./review/ProposalReview";
import { ThreadDiff } from "./review/ThreadDiff";
import { StatusLine } from "./StatusLine";
import { NextStep } from "./threads/NextStep";
import { NewThread, ThreadBar } from "./threads/ThreadBar";
import { rowsOf, ThreadList } from "./threads/ThreadList";
import { useUnread } from "./threads/unread";

export function Room({ visit }: { visit: Visit }) {
  const { view } = visit;
  const [panel, setPanel] = useState<Panel>();
  const [outbox] = useState(
    () => new Outbox(visit, `unsent.${location.pathname}.${view.me}.outbox`),
  );
  const screen = useScreen(() => setPanel(undefined));
  const isNew = screen.threadId === undefined && mayStartThread(visit);
  const thread = isNew ? undefined : view.thread(screen.threadId ?? "");
  const proposal = view.proposals.get(screen.proposalId ?? "");
  const showsChanges = screen.showsChanges && thread?.id && !thread.isClosed;
  const rows = rowsOf(visit, useUnread(view, thread));
  const listed = view.hasThreads || view.threads.size > 0;
  const needing = rows.filter((x) => x.standing.tone === "yours" && x.thread !== thread).length;

  // The button that led here is gone, and a keyboard would be thrown back to the top of the page.
  const main = useRef<HTMLElement>(null);
  const place = JSON.stringify(screen);
  const placeBefore = useRef(place);
  useLayoutEffect(() => {
    if (place !== placeBefore.current && !main.current?.contains(document.activeElement)) {
      main.current?.focus();
    }
    placeBefore.current = place;
  }, [place]);

  return (
    <div class={listed ? "room threaded" : "room"}>
      <Header {...{ visit, panel, setPanel }} needing={listed ? needing : undefined} />
      {listed && <ThreadList {...{ visit, rows }} current={thread} shown={panel === "threads"} />}
      <People visit={visit} shown={panel === "people"} />
      <main ref={main} tabIndex={-1}>
        {proposal ? (
          <ProposalReview key={screen.proposalId} visit={visit} proposal={proposal} />
        ) : showsChanges ? (
          <ThreadDiff key={thread.id} visit={visit} thread={thread} />
        ) : (
          <Conversation key={thread?.id ?? "new"} {...{ visit, outbox, thread, listed }} />
        )}
        <Announcer view={view} shown={thread ?? view.main} />
      </main>
      <StatusLine visit={visit} thread={thread ?? view.main} />
    </div>
  );
}

interface Props {
  visit: Visit;
  outbox: Outbox;
  /** Absent for one that is yet to be started. */
  thread?: Thread;
  /** The room has more threads than the main one, or can have. */
  listed: boolean;
}

function Conversation({ visit, outbox, thread, listed }: Props) {
  const { view, ending } = visit;
  const [sent, setSent] = useState(0);
  return (
    <>
      {thread && listed && <ThreadBar visit={visit} thread={thread} />}
      {thread ? <Transcript thread={thread} sent={sent} /> : <NewThread />}
      {/* Above the cards, so that what guests do cannot move the host's buttons. */}
      {thread && !ending && (
        <div class="controls">
          <Activity visit={visit} thread={thread} />
          <NextStep visit={visit} thread={thread} />
        </div>
      )}
      {thread && <Cards visit={visit} thread={thread} />}
      <div class="controls">
        {ending && <Ended visit={visit} ending={ending} />}
        {visit.may(ops.requestAccess) && <AskToWrite visit={visit} />}
        {visit.may(ops.postChat) && (
          <Composer {...{ visit, outbox, thread }} onSend={() => setSent(sent + 1)} />
        )}
        {view.role === "device" && !ending && (
          <p class="fine">
            This device answers as the host, and trusts the relay to serve honest code.
          </p>
        )}
      </div>
    </>
  );
}
