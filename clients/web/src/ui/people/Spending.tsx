// What has been spent, and the record of the latest proposals and runs. The host's room works both out.

import { useState } from "preact/hooks";
import { ops } from "../../client/operations";
import type { Visit } from "../../client/visit";
import type { Cap, ShowBudgetResponse } from "../../gen/budget_pb";
import { Answer, RunOutcome } from "../../gen/events_pb";
import { Verdict } from "../../gen/proposal_pb";
import type {
  Act,
  CallRecord,
  ListRecordResponse,
  ProposalRecord,
  RunRecord,
} from "../../gen/record_pb";
import { counted, say } from "../../room/sentence";
import { capOf, dollars, spendingOf } from "../../text/amounts";
import { oneLine } from "../../text/visible";
import { useAction } from "../hooks";
import { Exact, Name, Problem, Said } from "../Text";

export function Spending({ visit }: { visit: Visit }) {
  const [dialog, setDialog] = useState<HTMLDialogElement | null>(null);
  const [shown, setShown] = useState<[ShowBudgetResponse, ListRecordResponse]>();
  const { run, problem } = useAction();
  const open = async () => {
    const budget = await visit.call(ops.showBudget, {});
    setShown([budget, await visit.call(ops.listRecord, {})]);
    if (!dialog?.open) dialog?.showModal();
  };
  return (
    <div class="spending">
      <button type="button" onClick={() => run(open)}>
        Spending and record
      </button>
      <Problem text={problem} />
      <dialog ref={setDialog} aria-label="Spending and record" onClose={() => setShown(undefined)}>
        <button type="button" onClick={() => dialog?.close()}>
          Close
        </button>
        {shown && <Budget visit={visit} budget={shown[0]} />}
        {shown && <Latest record={shown[1]} />}
      </dialog>
    </div>
  );
}

function Budget({ visit, budget }: { visit: Visit; budget: ShowBudgetResponse }) {
  const { lines, guestsCap, guestsCapBuiltIn, unpricedUsdPerMillion } = budget;
  const worded = (cap: Cap | undefined, builtIn: boolean) =>
    builtIn ? `${capOf(cap)} with no known price` : capOf(cap);
  return (
    <>
      <h3>Spending</h3>
      {lines.map(({ scope, spent, cap, reached, builtIn }) => (
        <p key={scope} class={reached ? "problem" : ""}>
          {scope === "room" ? "The room" : <Name who={visit.view.person(scope)} />} has spent{" "}
          {spendingOf(spent)}. Cap: {worded(cap, builtIn) || "none"}
          {reached && ", reached"}.
        </p>
      ))}
      {capOf(guestsCap) && (
        <p>The default cap for each guest is {worded(guestsCap, guestsCapBuiltIn)}.</p>
      )}
      {lines.some((x) => !x.builtIn && x.cap?.usd !== undefined && x.spent?.unpricedTokens) && (
        <p>Tokens with no known price count as {dollars(unpricedUsdPerMillion)} a million.</p>
      )}
    </>
  );
}

function Latest({ record: { proposals, runs } }: { record: ListRecordResponse }) {
  return (
    <>
      {proposals.length > 0 && <h3>The latest proposals</h3>}
      {[...proposals].reverse().map((each) => (
        <Proposal key={each.opened?.proposalId} record={each} />
      ))}
      <h3>{runs.length ? "The latest runs" : "There has been no run yet"}</h3>
      {[...runs].reverse().map((each) => (
        <Run key={each.runId} run={each} />
      ))}
    </>
  );
}

function Proposal({ record }: { record: ProposalRecord }) {
  const { opened, decision, replacedBy } = record;
  return (
    <section>
      <h4>
        {opened?.proposalId} of {opened?.threadId}, {counted(record.fileCount, "file")}, proposed{" "}
        <By act={record.proposed} />
      </h4>
      <Step what="Opened" act={record.seen} />
      <Step
        what={`The verdict was ${word(Verdict[decision?.verdict ?? 0])},`}
        act={record.decided}
      />
      {replacedBy && <p>Replaced by {replacedBy}.</p>}
      <Step what="Its thread was closed" act={record.voided} />
      <Step what="Undone" act={record.undid} />
      <Step what="Redone" act={record.redid} />
    </section>
  );
}

function Run({ run }: { run: RunRecord }) {
  const { changed } = run;
  return (
    <section>
      <h4>
        {run.runId}
        {run.threadId && ` in ${run.threadId}`}, proposed <By act={run.proposed} />
      </h4>
      <blockquote>{oneLine(run.prompt)}</blockquote>
      {run.copiedFrom && <p>It took place in the room of which this is a fork.</p>}
      <Step what="Held, and passed" act={run.passed} />
      {run.callsLeftOut > 0 && <p>{run.callsLeftOut} calls are left out.</p>}
      {run.calls.map((call) => (
        <Call key={call.callId + call.approvalId} call={call} />
      ))}
      {changed && changed.fileCount > 0 && (
        <p>
          Changed {changed.fileCount}: {changed.files.map(({ path }) => oneLine(path)).join(", ")}
        </p>
      )}
      <Step what="Undone" act={run.undid} />
      <Step what="Redone" act={run.redid} />
      <p>
        {run.ended ? `It ended as ${word(RunOutcome[run.outcome])}` : "It has not ended"}, and spent{" "}
        {spendingOf(run.spent)}.
      </p>
    </section>
  );
}

function Call({ call }: { call: CallRecord }) {
  const { tool, subject, approvalId, decision, decided } = call;
  const answer = decision ? word(Answer[decision.answer]) : "waits";
  return (
    <p>
      {oneLine(tool)}{" "}
      <code>
        <Exact text={subject} />
      </code>{" "}
      {approvalId ? `${approvalId} ${answer}` : "needed no card"} <By act={decided} />
    </p>
  );
}

function Step({ what, act }: { what: string; act?: Act }) {
  return (
    act && (
      <p>
        {what} <By act={act} />
      </p>
    )
  );
}

function By({ act }: { act?: Act }) {
  return act?.role ? <Said sentence={say`by ${{ id: act.memberId, name: act.name }}`} /> : null;
}

function word(name: string | undefined): string {
  return name?.toLowerCase() ?? "unknown";
}
