import { useState } from "preact/hooks";
import { ops } from "../../client/operations";
import type { Visit } from "../../client/visit";
import { type ApprovalRequested, Choice, type TaskOrigin } from "../../gen/events_pb";
import { origin } from "../../room/notices";
import type { Person } from "../../room/view";
import { oneLine } from "../../text/visible";
import { Diff, Exact, Name } from "../Text";
import { CardFrame, type Framing, type Reply } from "./CardFrame";

// Only a paired device answers in a browser, and the host takes no "always" from one.
const LABELS: [Choice, string][] = [
  [Choice.BLOCK, "Block"],
  [Choice.REJECT, "Refuse"],
  [Choice.ONCE, "Allow once"],
];

interface Props extends Framing {
  visit: Visit;
  request: ApprovalRequested;
  author: Person;
  task?: TaskOrigin;
}

export function ApprovalCard({ visit, request, author, task, ...framing }: Props) {
  const [reason, setReason] = useState("");
  const [network, setNetwork] = useState(false);
  const { approvalId, choices, masked, sandboxed, blocks } = request;
  const offered = LABELS.filter(([x]) => choices.includes(x) && !(masked && x === Choice.ONCE));
  const replies = offered.map(([choice, label]): Reply => {
    const yes = choice === Choice.ONCE;
    const answer = { approvalId, choice, ...(yes ? { network } : { reason }) };
    return { label, yes, send: () => visit.call(ops.decideApproval, answer) };
  });
  const fields = (
    <>
      {sandboxed && !masked && (
        <label class="check">
          <input type="checkbox" checked={network} onChange={() => setNetwork(!network)} />
          Give it the network, this once
        </label>
      )}
      <input
        aria-label="Reason for a refusal"
        placeholder="If you refuse, say why"
        maxLength={1000}
        value={reason}
        onInput={(event) => setReason(event.currentTarget.value)}
      />
    </>
  );
  return (
    <CardFrame
      {...framing}
      {...{ replies, fields }}
      red={Boolean(request.folder || request.mcpServer || request.privateFiles.length)}
    >
      <p>
        {request.tainted && <strong class="tainted">Tainted</strong>} Prompted by{" "}
        <Name who={author} />
      </p>
      {task && <p>{oneLine(origin(task))}</p>}
      {request.path && (
        <p class="path">
          <Exact text={request.path} />
        </p>
      )}
      {request.command && (
        <div class="code command">
          <Exact text={request.command} lines />
        </div>
      )}
      {request.recipient && (
        <>
          <p class="path">
            To <Exact text={request.recipient} />, at <Exact text={request.address} />
          </p>
          <div class="code command">
            <Exact text={request.message} lines />
          </div>
        </>
      )}
      {request.mcpServer && (
        <>
          <p class="path">
            <Exact text={request.mcpTool} />, of the server <Exact text={request.mcpServer} />
          </p>
          <div class="code command">
            <Exact text={request.message} lines />
          </div>
        </>
      )}
      {request.diff && <Diff diff={request.diff} />}
      <ul class="facts">
        <li>
          {oneLine(request.reason)} {sizeOf(request.command || request.message || request.diff)}
        </li>
        {request.recipient && <li>Its answer will taint the run.</li>}
        {request.reach && <li>{oneLine(request.reach)}</li>}
        {request.wantsNetwork && sandboxed && (
          <li>
            <strong>It asks for the network.</strong>
          </li>
        )}
        {request.warnings.map((warning) => (
          <li key={warning} class="warning">
            {oneLine(warning)}
          </li>
        ))}
        {masked && (
          <li class="warning">
            It holds a secret, which is hidden here. It can be allowed only on the host's machine.
          </li>
        )}
        {framing.answers && blocks.length > 0 && (
          <li>
            Block also denies{" "}
            {blocks.map((rule) => (
              <>
                <code>
                  <Exact text={rule} />
                </code>{" "}
              </>
            ))}
            from now on.
          </li>
        )}
      </ul>
    </CardFrame>
  );
}

function sizeOf(body: string): string {
  const lines = body.replace(/\n$/, "").split("\n").length;
  if (lines > 10) return `All ${lines.toLocaleString("en")} lines count.`;
  return body.length > 400 ? `All ${body.length.toLocaleString("en")} characters count.` : "";
}
