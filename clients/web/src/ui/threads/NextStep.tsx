// Below a conversation: the step that comes next, be it to propose or to review.

import { ops } from "../../client/operations";
import type { Visit } from "../../client/visit";
import type { DiffFile } from "../../gen/thread_pb";
import { counted } from "../../room/sentence";
import type { Proposal, Thread } from "../../room/thread";
import { useAction } from "../hooks";
import { go } from "../navigation";
import { Size } from "../review/FileList";
import { Name, Problem } from "../Text";

interface Props {
  visit: Visit;
  thread: Thread;
}

/** `changed` is for a page that has the thread's diff. What was declined can be proposed from there. */
export function NextStep({ visit, thread, changed }: Props & { changed?: DiffFile[] }) {
  const mayRepeat = visit.manages(thread) && thread.isIdle && !thread.openProposal;
  const files = mayRepeat && changed ? changed : visit.changes.toPropose(thread);
  if (files.length || thread.isChecking) return <Propose {...{ visit, thread, files }} />;
  // Whoever decides is shown the oldest proposal wherever they are, so that none is overlooked.
  const waiting = visit.may(ops.decideProposal) ? visit.view.openProposals() : [];
  const proposal = thread.openProposal ?? waiting[0];
  return proposal ? <Proposed visit={visit} proposal={proposal} /> : null;
}

function Propose({ visit, thread, files }: Props & { files: DiffFile[] }) {
  const { run, busy, problem } = useAction();
  const propose = () => run(() => visit.call(ops.proposeThread, { threadId: thread.id }));
  const isChecking = busy || thread.isChecking;
  const progress = thread.isChecking ? "The host's check is running." : "Making the proposal.";
  return (
    <section class="step" aria-label="Next step">
      {isChecking && <span class="pulse" />}
      <p role="status">
        {isChecking ? progress : <strong>{counted(files.length, "file")} changed</strong>}{" "}
        {!isChecking && <Size files={files} />}
      </p>
      {!isChecking && (
        <button type="button" class="primary" onClick={propose}>
          {thread.openProposal ? "Propose again" : "Propose to the host"}
        </button>
      )}
      <Problem text={problem} />
    </section>
  );
}

function Proposed({ visit, proposal }: { visit: Visit; proposal: Proposal }) {
  const { proposalId, threadId, files } = proposal.opened;
  const decides = visit.may(ops.decideProposal);
  const owner = visit.view.person(visit.view.thread(threadId).owner);
  return (
    <section class={decides ? "step" : "step passive"} aria-label="Next step">
      <p>
        {decides ? (
          <>
            <Name who={owner} /> proposes {counted(files.length, "file")}
          </>
        ) : (
          `Proposal ${proposalId} waits for the host`
        )}{" "}
        <Size files={files} />
      </p>
      <button
        type="button"
        class={decides ? "primary" : ""}
        onClick={() => go({ threadId, proposalId })}
      >
        {decides ? "Review" : "View"} {proposalId}
      </button>
    </section>
  );
}
