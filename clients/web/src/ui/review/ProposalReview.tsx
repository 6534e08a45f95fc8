// One proposal, whole. The page stays with it: another never takes its place unasked.

import { useMemo, useState } from "preact/hooks";
import { ops } from "../../client/operations";
import type { Visit } from "../../client/visit";
import { type Check, type ProposalOpened, Verdict } from "../../gen/proposal_pb";
import { counted, say } from "../../room/sentence";
import type { Proposal, Thread } from "../../room/thread";
import type { RoomView } from "../../room/view";
import { spendingOf } from "../../text/amounts";
import { oneLine, visible } from "../../text/visible";
import { Cards } from "../cards/Cards";
import { Ended } from "../Ended";
import { go } from "../navigation";
import { Exact, Plain, Said } from "../Text";
import { AllComments, type Commenting } from "./Comments";
import { Diffs, type Sought } from "./Diffs";
import { FileList, LeftOutList } from "./FileList";
import { usePages } from "./pages";
import { ReviewBar } from "./ReviewBar";
import { Verdicts } from "./Verdicts";

const VERDICTS: Partial<Record<Verdict, string>> = {
  [Verdict.APPLY]: "Applied",
  [Verdict.BRANCH]: "Made the branch",
  [Verdict.RETURN]: "Returned",
  [Verdict.DECLINE]: "Declined",
};

export function ProposalReview({ visit, proposal }: { visit: Visit; proposal: Proposal }) {
  const { view, ending } = visit;
  const { proposalId, threadId } = proposal.opened;
  const thread = view.thread(threadId);
  const isOpen = thread.openProposal === proposal;
  const decides = isOpen && visit.may(ops.decideProposal);

  const [sinceSeen, setSinceSeen] = useState(false);
  const fetch = (page: number) => visit.call(ops.showProposal, { proposalId, page, sinceSeen });
  const pages = usePages(fetch, sinceSeen);
  const [sought, seek] = useState<Sought>();
  const [omitted, setOmitted] = useState<ReadonlySet<string>>(new Set());
  const [wantsCards, setWantsCards] = useState(false);

  const { opened, comments } = proposal;
  // If the host has seen no earlier proposal, to label every file as changed would say nothing.
  const files = useMemo(
    () => opened.files.map((file) => (opened.seenId ? file : { ...file, changedSinceSeen: false })),
    [opened],
  );
  const commenting: Commenting = { proposalId, comments };
  if (isOpen && visit.may(ops.commentOnProposal)) {
    commenting.post = (comment) => visit.call(ops.commentOnProposal, { proposalId, ...comment });
  }
  const cards = [...view.cards.values()].filter((card) => visit.may(card.operation)).length;
  // A card never opens by itself here, and the verdicts never come back by themselves under a
  // finger that was answering one.
  const toggleCards = () => setWantsCards(!wantsCards);
  return (
    <>
      <ReviewBar thread={thread} what={`Proposal ${proposalId}`}>
        {(cards > 0 || wantsCards) && (
          <div class="bar-actions">
            <button type="button" class="urgent" aria-expanded={wantsCards} onClick={toggleCards}>
              {wantsCards ? "Back to the verdict" : counted(cards, "card")}
            </button>
          </div>
        )}
      </ReviewBar>
      <section class="sheet" aria-label="Proposal" tabIndex={0}>
        <div>
          {proposal.decided?.reason && (
            <blockquote class="summary">
              <div class="byline">The reason for the verdict</div>
              <Plain text={proposal.decided.reason} />
            </blockquote>
          )}
          <Facts view={view} opened={opened} />
          <FileList
            files={files}
            choosing={decides && files.length > 1 ? { omitted, setOmitted } : undefined}
            onOpen={(path) => seek({ path })}
          />
          <LeftOutList leftOut={opened.leftOut} />
          <AllComments commenting={commenting} />
          {opened.seenId && isOpen && (
            <label class="check">
              <input
                type="checkbox"
                checked={sinceSeen}
                onChange={() => setSinceSeen(!sinceSeen)}
              />
              Show only what changed since {opened.seenId}, which the host saw
            </label>
          )}
          {!pages.more && !pages.diffs.size && <p class="hint">There is no difference to show.</p>}
          <Diffs key={String(sinceSeen)} {...{ pages, files, sought, commenting }} />
        </div>
      </section>
      {wantsCards && <Cards visit={visit} thread={thread} />}
      <div class="controls wide">
        {ending && <Ended visit={visit} ending={ending} />}
        {!isOpen && <Outcome thread={thread} proposal={proposal} />}
        {decides && !wantsCards && <Verdicts {...{ visit, opened, omitted }} />}
      </div>
    </>
  );
}

function Facts({ view, opened }: { view: RoomView; opened: ProposalOpened }) {
  const { prompterIds, spent, previousId, warnings, summary, check } = opened;
  const prompters = prompterIds.flatMap((id, place) => say`${place ? ", " : ""}${view.person(id)}`);
  return (
    <>
      <p class="hint">
        <Said sentence={say`Prompted by ${prompters}. It cost ${spendingOf(spent)}.`} />
        {previousId && ` It replaces ${previousId}.`}
      </p>
      {warnings.length > 0 && (
        <ul class="warnings" aria-label="Warnings">
          {warnings.map((warning) => (
            <li>{oneLine(warning)}</li>
          ))}
        </ul>
      )}
      {check ? <CheckResult check={check} /> : <p class="hint">The host has set no check.</p>}
      {/* Plain, and framed, since a guest steers these words and they may imitate the page's. */}
      {summary && (
        <blockquote class="summary">
          <div class="byline agent">The agent's summary</div>
          <Plain text={summary} />
        </blockquote>
      )}
    </>
  );
}

function CheckResult({ check: { command, passed, output } }: { check: Check }) {
  return (
    <details class={passed ? "check-result passed" : "check-result failed"} open={!passed}>
      <summary>
        <strong>The check {passed ? "passed" : "failed"}</strong>{" "}
        <code>
          <Exact text={command} />
        </code>
      </summary>
      <pre class="code output" tabIndex={0}>
        {visible(output.trimEnd()) || "It printed nothing."}
      </pre>
    </details>
  );
}

function Outcome({ thread, proposal }: { thread: Thread; proposal: Proposal }) {
  const newer = thread.proposal === proposal ? undefined : thread.proposal?.opened.proposalId;
  return (
    <section class="step passive" aria-label="Outcome">
      <p role="status">{oneLine(outcomeOf(proposal, newer))}</p>
      <button type="button" onClick={() => go({ threadId: thread.id, proposalId: newer })}>
        {newer ? `Open ${newer}` : "Go to the thread"}
      </button>
    </section>
  );
}

function outcomeOf({ decided, opened }: Proposal, newer?: string): string {
  if (!decided) return newer ? `Replaced by ${newer}.` : "Its thread was closed.";
  const { verdict, paths, branch, runId } = decided;
  const part = paths.length
    ? `, with ${paths.length} of ${counted(opened.files.length, "file")}`
    : "";
  const undo = runId ? ` The host can /undo\u00a0${runId}.` : "";
  const what = `${VERDICTS[verdict] ?? "Decided"}${branch && ` ${branch}`}${part}`;
  return `${what}.${undo}`;
}
