// The four verdicts. Each takes two presses, and the second is on a button that has stood still
// beside a sentence that names the proposal and the files.

import { useRef, useState } from "preact/hooks";
import { ops } from "../../client/operations";
import type { Visit } from "../../client/visit";
import { type ProposalOpened, Verdict } from "../../gen/proposal_pb";
import { counted } from "../../room/sentence";
import { oneLine } from "../../text/visible";
import { AnswerButton } from "../cards/AnswerButton";
import { useAction, useUnsent } from "../hooks";
import { Problem } from "../Text";

interface Option {
  verdict: Verdict;
  label: string;
  /** It takes the chosen files. The others take a reason. */
  takesFiles: boolean;
  question(what: string): string;
}

/** From left to right. Those that take files must be the right half. */
const OPTIONS: Option[] = [
  {
    verdict: Verdict.DECLINE,
    label: "Decline",
    takesFiles: false,
    question: (what) => `Decline ${what}? The thread stays open.`,
  },
  {
    verdict: Verdict.RETURN,
    label: "Return",
    takesFiles: false,
    question: (what) =>
      `Return ${what}? Its agent gets your reason and the comments as its next prompt.`,
  },
  {
    verdict: Verdict.BRANCH,
    label: "Branch",
    takesFiles: true,
    question: (what) => `Commit ${what} to a new branch? Your files stay as they are.`,
  },
  {
    verdict: Verdict.APPLY,
    label: "Apply",
    takesFiles: true,
    question: (what) => `Apply ${what} to your workspace?`,
  },
];

interface Props {
  visit: Visit;
  opened: ProposalOpened;
  /** The files that the reader has chosen not to take. */
  omitted: ReadonlySet<string>;
}

export function Verdicts(props: Props) {
  const [option, setOption] = useState<Option>();
  const box = useRef<HTMLElement>(null);
  // The keyboard lands on the frame, and never on the button that takes the pressed one's place.
  const choose = (chosen?: Option) => {
    box.current?.focus();
    setOption(chosen);
  };
  return (
    <section class="verdicts" aria-label="Verdict" ref={box} tabIndex={-1}>
      {option ? (
        // Other files are another question, with no earlier failure and a button that must settle.
        <Confirm
          key={props.omitted.size}
          {...props}
          option={option}
          onCancel={() => choose(undefined)}
        />
      ) : (
        <div class="answers">
          {OPTIONS.map((each) => (
            <button
              type="button"
              key={each.label}
              class={each.verdict === Verdict.APPLY ? "primary" : ""}
              onClick={() => choose(each)}
            >
              {each.label}
            </button>
          ))}
        </div>
      )}
    </section>
  );
}

function Confirm({
  visit,
  opened,
  omitted,
  option,
  onCancel,
}: Props & { option: Option; onCancel(): void }) {
  const { proposalId, files } = opened;
  const [reason, setReason] = useUnsent(`${proposalId}.reason`);
  const { run, busy, problem, error } = useAction();
  const chosen = files.filter(({ path }) => !omitted.has(path));
  // No paths at all would mean every file.
  const lacksFiles = option.takesFiles && !chosen.length;
  const paths = omitted.size ? chosen.map(({ path }) => path) : [];
  const share = omitted.size ? `${chosen.length.toLocaleString("en")} of ` : "";
  const what = option.takesFiles
    ? `${share}${counted(files.length, "file")} of ${proposalId}`
    : proposalId;
  const decide = async (request: { verdict: Verdict; paths?: string[]; reason?: string }) => {
    if (await run(() => visit.call(ops.decideProposal, { proposalId, ...request }))) setReason("");
  };
  const conflicts = option.verdict === Verdict.APPLY && error?.reason === "merge_conflict";
  const cancel = (
    <button type="button" onClick={onCancel}>
      Cancel
    </button>
  );
  return (
    <>
      <p role="status">
        <strong>{lacksFiles ? "Choose at least one file." : option.question(what)}</strong>
      </p>
      {option.takesFiles ? (
        <Cautions opened={opened} marked={chosen.filter((file) => file.marks.length).length} />
      ) : (
        <textarea
          rows={2}
          dir="auto"
          aria-label="Reason"
          placeholder={option.verdict === Verdict.RETURN ? "What should change?" : "Say why"}
          maxLength={4000}
          value={reason}
          onInput={(event) => setReason(event.currentTarget.value)}
        />
      )}
      <Problem text={problem} />
      {/* Cancel takes the place of the button just pressed, so no run of taps on one spot decides. */}
      <div class="answers">
        {!option.takesFiles && cancel}
        {conflicts && (
          <AnswerButton
            key="back"
            class="primary"
            disabled={busy}
            onAnswer={() => decide({ verdict: Verdict.RETURN })}
          >
            Hand it back to resolve
          </AnswerButton>
        )}
        {!conflicts && !lacksFiles && (
          <AnswerButton
            key="decide"
            class="primary"
            disabled={busy}
            onAnswer={() =>
              decide({ verdict: option.verdict, ...(option.takesFiles ? { paths } : { reason }) })
            }
          >
            {option.label} {proposalId}
          </AnswerButton>
        )}
        {option.takesFiles && cancel}
      </div>
    </>
  );
}

/** Said again here, since they may have been scrolled past. */
function Cautions({
  opened: { check, warnings },
  marked,
}: {
  opened: ProposalOpened;
  marked: number;
}) {
  const cautions = [
    ...(check && !check.passed ? ["The check failed."] : []),
    ...(marked ? [`It takes ${counted(marked, "marked file")}.`] : []),
    ...warnings,
  ];
  return cautions.length ? (
    <ul class="warnings" tabIndex={cautions.length > 3 ? 0 : undefined}>
      {cautions.map((caution) => (
        <li>{oneLine(caution)}</li>
      ))}
    </ul>
  ) : null;
}
