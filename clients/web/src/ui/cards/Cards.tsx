// The questions that wait for the host. They stand outside the conversation, where nobody else's
// text can be, and one at a time, so that a new one never takes the place of one being read.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { ops } from "../../client/operations";
import type { Visit } from "../../client/visit";
import { certified, origin } from "../../room/notices";
import type { Card } from "../../room/view";
import { oneLine } from "../../text/visible";
import { Exact, Name } from "../Text";
import { ApprovalCard } from "./ApprovalCard";
import { CardFrame } from "./CardFrame";
import { Question } from "./Question";

const DECIDERS = {
  approval: ops.decideApproval,
  knock: ops.decideJoin,
  prompt: ops.decidePrompt,
  access: ops.decideAccess,
  question: ops.decideBriefing,
  import: ops.decideImport,
};

export function answerable(visit: Visit, card: Card): boolean {
  return visit.may(DECIDERS[card.kind]);
}

export function headingOf(card: Card): string {
  if (card.kind === "knock") return card.request.teammate ? "A teammate knocks" : "Someone knocks";
  if (card.kind === "prompt") return card.task ? "An outside task is held" : "A prompt is held";
  if (card.kind === "access") return "A viewer asks to write";
  if (card.kind === "question") return "A teammate asks your agent";
  if (card.kind === "import") return "A chat service offers notes";
  const { command, diff, tool, folder, recipient } = card.request;
  if (card.request.mcpServer) return "The agent asks to call an MCP tool";
  if (recipient) return "The agent asks to send a message";
  if (tool === "skill_install") return "The agent asks to install a skill";
  const act = command ? "run a command" : diff ? "change a file" : oneLine(tool);
  return `The agent asks to ${act}${folder ? " outside the workspace" : ""}`;
}

export function Cards({ visit }: { visit: Visit }) {
  const [chosen, choose] = useState("");
  const dock = useRef<HTMLDivElement>(null);
  const hadFocus = useRef(false);
  // A guest finds held prompts in the queue, and their own request where they made it.
  const cards = [...visit.view.cards.values()].filter(
    (card) => card.kind === "approval" || answerable(visit, card),
  );
  const card = cards.find(({ id }) => id === chosen) ?? cards[0];
  // When the focused button goes, the keyboard lands on the dock and never on another answer.
  hadFocus.current = dock.current?.contains(document.activeElement) ?? false;
  useLayoutEffect(() => {
    if (hadFocus.current && document.activeElement === document.body) dock.current?.focus();
  });
  const next = card && cards[(cards.indexOf(card) + 1) % cards.length];
  return (
    <div class="dock" ref={dock} tabIndex={-1}>
      {card && next && next !== card && (
        <p class="more">
          Card {cards.indexOf(card) + 1} of {cards.length}
          <button type="button" class="link" onClick={() => choose(next.id)}>
            Next: {headingOf(next).toLowerCase()}
          </button>
        </p>
      )}
      {card && <OneCard key={card.id} visit={visit} card={card} />}
    </div>
  );
}

function OneCard({ visit, card }: { visit: Visit; card: Card }) {
  const { id, expiresAt } = card;
  const framing = { heading: headingOf(card), expiresAt, answers: answerable(visit, card) };
  const yesOrNo = (label: string, decide: (allow: boolean) => Promise<unknown>) => [
    { label: "Refuse", send: () => decide(false) },
    { label, yes: true, send: () => decide(true) },
  ];
  switch (card.kind) {
    case "approval":
      return (
        <ApprovalCard
          {...framing}
          visit={visit}
          request={card.request}
          author={card.author}
          task={card.task}
        />
      );
    case "knock": {
      const decide = (allow: boolean, role = "") =>
        visit.call(ops.decideJoin, { requestId: id, allow, role });
      const other = card.request.role === "viewer" ? "participant" : "viewer";
      const { teammate } = card.request;
      const replies = yesOrNo("Let in", decide);
      replies.splice(1, 0, { label: `As a ${other}`, yes: true, send: () => decide(true, other) });
      return (
        <CardFrame {...framing} replies={replies}>
          <div class="code">
            <Exact text={card.request.name} />
          </div>
          <p>
            {teammate
              ? oneLine(certified(teammate))
              : "They chose that name, so check it some other way."}{" "}
            They would come in as a {card.request.role}, and see the whole history.
          </p>
        </CardFrame>
      );
    }
    case "prompt": {
      const decide = (allow: boolean) => visit.call(ops.decidePrompt, { runId: id, allow });
      return (
        <CardFrame {...framing} replies={yesOrNo("Pass to the agent", decide)}>
          <p>
            From <Name who={card.author} />
          </p>
          {card.task && <p>{oneLine(origin(card.task))}</p>}
          <div class="code">
            <Exact text={card.text} lines />
          </div>
        </CardFrame>
      );
    }
    case "question": {
      const decide = (allow: boolean) => visit.call(ops.decideBriefing, { requestId: id, allow });
      return (
        <CardFrame {...framing} replies={yesOrNo("Have it answer", decide)}>
          <Question request={card.request} />
        </CardFrame>
      );
    }
    case "import": {
      const decide = (allow: boolean) => visit.call(ops.decideImport, { offerId: id, allow });
      return (
        <CardFrame {...framing} replies={yesOrNo("Take as notes", decide)}>
          <p>
            Through the import link <Name who={card.author} />
          </p>
          <div class="code">
            <Exact text={card.text} lines />
          </div>
          <p>
            After a yes the agent may repeat it to anyone in the room, and every write and command
            here asks, for good.
          </p>
        </CardFrame>
      );
    }
    case "access": {
      const decide = (allow: boolean) => visit.call(ops.decideAccess, { requestId: id, allow });
      return (
        <CardFrame {...framing} replies={yesOrNo("Let them prompt", decide)}>
          <p>
            <Name who={card.author} /> would become a participant, who can prompt the agent.
          </p>
          {card.request.teammate && (
            <p>{oneLine(certified(card.request.teammate))} A yes is for that device alone.</p>
          )}
          {card.request.note && (
            <div class="code">
              <Exact text={card.request.note} lines />
            </div>
          )}
        </CardFrame>
      );
    }
  }
}
