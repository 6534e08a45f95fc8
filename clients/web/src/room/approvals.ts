// The card of a tool call, or of a running command that wants to connect.

import { type ApprovalRequested, Choice } from "../gen/events_pb";
import { origin } from "./notices";
import { type Sentence, say } from "./sentence";
import type { Thread } from "./thread";
import type { Answer, Description, RoomView } from "./view";

type Request = { choice: Choice };

export function describeApproval(
  asked: ApprovalRequested,
  view: RoomView,
  thread: Thread,
): Description<Request> {
  const { command, message, diff, masked } = asked;
  return {
    heading: `the agent asks to ${action(asked)}${asked.folder && " outside the workspace"}`,
    text: [command, message, diff.replace(/\n$/, "")].filter(Boolean).join("\n"),
    form: diff && !command && !message ? "diff" : "command",
    source: say`Prompted by ${view.person(asked.author)}.`,
    answers: answersTo(asked),
    facts: approvalFacts(asked, thread),
    answerFacts: answerFacts(asked, view),
    reason: asked.reason,
    warnings: asked.warnings,
    path: asked.path,
    isTainted: asked.tainted,
    isRed: Boolean(asked.folder || asked.mcpServer || asked.privateFiles.length),
    stopsRun: true,
    takesReason: true,
    offersNetwork: asked.offersNetwork && !masked,
  };
}

/** Only a paired device answers in a browser, and hostd takes no yes from one that outlasts a thread. */
function answersTo({ choices, masked, networkHost }: ApprovalRequested): Answer<Request>[] {
  const once = networkHost ? "Allow for this command" : "Allow once";
  const answers = [
    { label: "Block", request: { choice: Choice.BLOCK } },
    { label: "Refuse", request: { choice: Choice.REJECT } },
    { label: once, yes: true, request: { choice: Choice.ONCE } },
    { label: "Allow in this thread", yes: true, lasting: true, request: { choice: Choice.THREAD } },
  ];
  return answers.filter(({ request, yes }) => choices.includes(request.choice) && !(masked && yes));
}

function answerFacts(asked: ApprovalRequested, view: RoomView): Sentence[] {
  const facts = [];
  if (asked.masked) facts.push(say`It can be allowed only on the host's machine.`);
  else if (asked.choices.includes(Choice.THREAD)) facts.push(lastingEffect(asked, view));
  const rules = asked.blocks.flatMap((rule) => say`\`${{ exact: rule }}\` `);
  if (rules.length) facts.push(say`Block also denies ${rules}from now on.`);
  return facts;
}

function lastingEffect(
  { networkHost, author, choices }: ApprovalRequested,
  view: RoomView,
): Sentence {
  const onHost = (choice: Choice, what: string) =>
    choices.includes(choice) ? ` The host's machine can also allow ${what}.` : "";
  if (networkHost) {
    const wider = onHost(Choice.ALWAYS, "it for the project");
    return say`"In this thread" allows that name for its later commands too.${wider}`;
  }
  const wider = onHost(Choice.PERSON, "that in every thread");
  return say`"In this thread" lets ${view.person(author)} run any command there, with no card.${wider}`;
}

function action(asked: ApprovalRequested): string {
  const { networkHost: host, networkPort: port } = asked;
  if (host) return `connect to ${host.includes(":") ? `[${host}]` : host}:${port}`;
  if (asked.mcpServer) return `call a tool of the MCP server ${asked.mcpServer}`;
  if (asked.recipient) return `send this to ${asked.recipient}`;
  if (asked.tool === "skill_install") return "install these files as a skill";
  if (asked.command || asked.diff) return asked.command ? "run this command" : "make this change";
  if (asked.privateFiles.length) return "read a private file";
  return asked.message ? `use ${asked.tool}` : asked.tool;
}

function approvalFacts(asked: ApprovalRequested, { running }: Thread): Sentence[] {
  const facts = running?.task ? [say`${origin(running.task)}`] : [];
  if (asked.networkHost) facts.push(say`This command is running, and waits to ${action(asked)}.`);
  if (asked.recipient) {
    const whither = say`${{ exact: asked.recipient }}, at ${{ exact: asked.address }}`;
    facts.push(say`Its answer will taint the run. The message goes to ${whither}`);
  }
  if (asked.mcpServer) {
    facts.push(say`Those are the exact arguments for its tool '${{ exact: asked.mcpTool }}'.`);
  }
  const network = asked.wantsNetwork && asked.sandboxed ? " It asks for the network." : "";
  if (asked.reach) facts.push([asked.reach, { strong: network }]);
  if (asked.masked)
    facts.push(say`${{ strong: "It holds a secret." }} Only the host sees it whole.`);
  return facts;
}
