// Every kind of card: what it says, which answers it takes, and the operation that gives them.
// A new kind is one item of KINDS, here and nowhere else in the browser client.

import type { DescMessage, DescMethodUnary, MessageInitShape } from "@bufbuild/protobuf";
import type { Event } from "../gen/events_pb";
import { RoomService } from "../gen/room_pb";
import { dollars, spendingOf } from "../text/amounts";
import { describeApproval } from "./approvals";
import { certified, origin } from "./notices";
import { say } from "./sentence";
import type { Answer, Description, RoomView } from "./view";

type Case = NonNullable<Event["body"]["case"]>;
type Body<C extends Case> = Extract<Event["body"], { case: C }>["value"];

interface Kind<C extends Case = Case, I extends DescMessage = DescMessage> {
  noun: string;
  /** An event with a `held` field opens a card only if that is set. */
  openedBy: C;
  settledBy: Case;
  operation: DescMethodUnary<I>;
  /** The name of the card's id, in both of its events and in the operation's request. */
  idField: string;
  describe(asked: Body<C>, view: RoomView, event: Event): Description<MessageInitShape<I>>;
}

const ops = RoomService.method;

/** Checks one kind against its event and its operation. */
function kind<C extends Case, I extends DescMessage>(each: Kind<C, I>): Kind {
  return each as unknown as Kind;
}

function noAndYes(label: string): [Answer<{ allow: boolean }>, Answer<{ allow: boolean }>] {
  return [
    { label: "Refuse", request: { allow: false } },
    { label, yes: true, request: { allow: true } },
  ];
}

export const KINDS = [
  kind({
    noun: "Card",
    openedBy: "approvalRequested",
    settledBy: "approvalDecided",
    operation: ops.decideApproval,
    idField: "approvalId",
    describe: (asked, view, { threadId }) => describeApproval(asked, view, view.thread(threadId)),
  }),
  kind({
    noun: "Knock",
    openedBy: "joinRequested",
    settledBy: "joinDecided",
    operation: ops.decideJoin,
    idField: "requestId",
    describe({ name, role, teammate, inviteId }) {
      const other = role === "viewer" ? "participant" : "viewer";
      const link = inviteId ? `the invite ${inviteId}` : "the room's link";
      const who = teammate ? certified(teammate) : `They hold ${link}, and chose that name.`;
      const [no, yes] = noAndYes("Let in");
      return {
        heading: teammate ? "a teammate knocks" : "someone knocks, under the name",
        text: name,
        form: "name",
        source: say`${who} Once in, as a ${role}, they read the history.`,
        answers: [
          no,
          { ...yes, label: `As a ${other}`, request: { allow: true, role: other } },
          yes,
        ],
        answerFacts: teammate ? [] : [say`Check the name some other way.`],
      };
    },
  }),
  kind({
    noun: "Prompt",
    openedBy: "promptQueued",
    settledBy: "promptPassed",
    operation: ops.decidePrompt,
    idField: "runId",
    describe: ({ text, task }, view, { actor }) => ({
      heading: task ? "an outside agent's task is held" : "a guest's prompt is held",
      text,
      source: say`Prompted by ${view.person(actor)}.`,
      answers: noAndYes("Pass to the agent"),
      facts: task ? [[origin(task)]] : [],
      reason: "Its run will be tainted.",
    }),
  }),
  kind({
    noun: "Request",
    openedBy: "accessRequested",
    settledBy: "accessDecided",
    operation: ops.decideAccess,
    idField: "requestId",
    describe: ({ note, memberId, teammate }, view) => ({
      heading: "a viewer asks to prompt",
      text: note,
      source: say`Asked by ${view.person(memberId)}.`,
      answers: noAndYes("Let them prompt"),
      answerFacts: [say`They would become a participant, who can prompt the agent.`],
      facts: teammate ? [say`${certified(teammate)} A yes is for that device alone.`] : [],
    }),
  }),
  kind({
    noun: "Request",
    openedBy: "budgetRequested",
    settledBy: "budgetDecided",
    operation: ops.decideBudget,
    idField: "requestId",
    describe({ memberId, spent, more: { usd = 0, tokens = 0 } = {} }, view) {
      const unpriced = `${tokens.toLocaleString("en")} more tokens with no known price`;
      return {
        heading: "a guest has reached the spending cap",
        text: "",
        source: say`${view.person(memberId)} has spent ${spendingOf(spent)}.`,
        answers: noAndYes("Allow more"),
        facts: [
          say`A yes allows ${dollars(usd)} more, or ${unpriced}. Their runs wait until you answer.`,
        ],
        stopsMember: memberId,
      };
    },
  }),
  kind({
    noun: "Question",
    openedBy: "briefingRequested",
    settledBy: "briefingDecided",
    operation: ops.decideBriefing,
    idField: "requestId",
    describe: ({ question, teammate: { name = "", device = "" } = {} }) => ({
      heading: "a teammate asks your agent",
      text: question,
      source: say`Asked by ${{ exact: name }}, on the device ${{ exact: device }}.`,
      answers: noAndYes("Have it answer"),
      facts: [
        say`The answer draws on this room's conversation and tool calls, and costs you a model call.`,
        say`If you share with the team, a device that has had one yes needs no more.`,
      ],
    }),
  }),
  kind({
    noun: "Import",
    openedBy: "importOffered",
    settledBy: "importDecided",
    operation: ops.decideImport,
    idField: "offerId",
    describe: ({ text, memberId }, view) => ({
      heading: "a chat service offers your agent notes",
      text,
      source: say`Offered through the import link ${view.person(memberId)}.`,
      answers: noAndYes("Take as notes"),
      facts: [
        say`After a yes the agent may repeat it to anyone in the room, and every write and command here asks, for good.`,
      ],
    }),
  }),
];

export function sizeOf(text: string): string {
  const [lines, characters] = [text.split("\n").length, [...text].length];
  if (lines > 10) return `All ${lines.toLocaleString("en")} lines count.`;
  return characters > 400 ? `All ${characters.toLocaleString("en")} characters count.` : "";
}
