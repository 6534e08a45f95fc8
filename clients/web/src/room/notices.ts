// The sentences that tell what has happened in a room. The terminal's notices.py has the same ones,
// and more for the events that a browser is never sent.

import {
  Answer,
  Cut,
  type Event,
  type MemberJoined,
  type MemberLeft,
  RunOutcome,
  type TaskOrigin,
} from "../gen/events_pb";
import type { Teammate } from "../gen/team_pb";
import { capOf } from "../text/amounts";
import { some, unrestorable } from "./changes";
import { counted, type Sentence, say } from "./sentence";
import { type RoomView, TYPED } from "./view";

export const MODES: Partial<Record<string, string>> = {
  ask: "Writes and commands ask.",
  edits: "Writes pass and commands ask. Both ask once a guest has prompted.",
  auto: "Writes and commands pass. Both ask once a guest has prompted.",
  plan: "Nothing is written or run.",
};
const ANSWERS: Partial<Record<Answer, string>> = {
  [Answer.ALLOWED]: "was allowed",
  [Answer.REFUSED]: "was refused",
  [Answer.LAPSED]: "lapsed without an answer",
  [Answer.WITHDRAWN]: "was withdrawn",
};
const JOINED_AS: Partial<Record<string, string>> = {
  viewer: " as a viewer",
  device: " as the host's device",
};
const PASS_LETS: Partial<Record<string, string>> = {
  agent: "an outside agent can hand this room tasks",
  importer: "a chat service can offer the host text",
};
const OUTCOMES: Partial<Record<RunOutcome, string>> = {
  [RunOutcome.ABORTED]: "was stopped",
  [RunOutcome.FAILED]: "failed",
  [RunOutcome.INTERRUPTED]: "was interrupted",
  [RunOutcome.REFUSED]: "was not passed",
};
const CUT_BY: Partial<Record<Cut, string>> = {
  [Cut.OUTPUT_LIMIT]: " at the model's output limit",
  [Cut.CONTEXT_FULL]: " because the model's context was full",
};
const CAPS: Partial<Record<string, string>> = {
  room: "The room's cap",
  guests: "The default cap for each guest",
};

/** Whether its notice is shown as a failure. */
export function isBad({ body }: Event): boolean {
  if (body.case === "runFinished") return body.value.outcome === RunOutcome.FAILED;
  return body.case === "runRetrying" || (body.case === "mcpChanged" && body.value.state === "down");
}

/** For an event that a sentence tells in full. The view has applied it. */
export function noticeOf(event: Event, view: RoomView): Sentence | undefined {
  const { case: kind, value } = event.body;
  switch (kind) {
    case "memberJoined":
      return arrival(value, view);
    case "memberLeft":
      return departure(value, view);
    case "presenceChanged":
      if (value.memberId !== "host") return undefined;
      return value.here ? say`The host is here.` : say`The host is away. Cards will wait.`;
    case "roleChanged":
      return say`${view.person(value.memberId)} is now a ${value.role}.`;
    // A settled card leaves the page, and its verdict gives only its id. These say who asked.
    case "accessRequested":
      return say`${view.person(value.memberId)} asked to write.`;
    case "importOffered":
      return say`${view.person(value.memberId)} offered the agent notes.`;
    case "briefingRequested": {
      const { held, teammate: { name = "" } = {}, requestId, question } = value;
      if (held) return say`${name} asked this room a question.`;
      return say`${name} asks this room (${requestId}), with no card: ${{ exact: question }}`;
    }
    case "runRetrying":
      return [`${value.error?.message ?? ""} Trying again in ${Math.ceil(value.waitSeconds)} s.`];
    case "runWaiting":
      return [`The model has sent nothing for ${value.silentSeconds} s. Still waiting.`];
    case "messageFinished":
      if (!value.cutShort) return undefined;
      return say`The reply was cut short${CUT_BY[value.cutShort] ?? ""}.`;
    case "toolFinished":
      if (!value.source) return undefined;
      return say`That came from ${value.source}, outside the room. The run is tainted.`;
    case "runFinished":
      if (value.outcome === RunOutcome.COMPLETED) return undefined;
      return say`${value.runId} ${OUTCOMES[value.outcome] ?? "ended"}${by(event, view)}.`;
    case "runUndone": {
      const lost = unrestorable(value.unrestorable);
      return say`The host undid ${value.runId}: ${some(value.paths, value.fileCount)}.${lost}`;
    }
    case "runRedone":
      return say`The host redid ${value.runId}: ${some(value.paths, value.fileCount)}.`;
    case "notesGiven": {
      const given = `The host gave the agent ${value.name}'s ${value.kind}`;
      return say`${given}, to read with the next prompt. Every later run is tainted.`;
    }
    case "contextTrusted":
      return say`The host trusts what has been said so far.`;
    case "contextCleared": {
      const stays = " The taint stays, since the agent was given notes.";
      return say`The host emptied the model's context.${event.status?.tainted ? stays : ""}`;
    }
    case "contextCompacted": {
      const turns = value.turns.toLocaleString("en");
      return say`The context was filling up, so ${turns} turns became a summary.`;
    }
    case "roomOpened":
      return say`${view.person("host")} opened ${value.workspace}. Model: ${value.model}`;
    case "roomClosed":
      return say`The host closed the room.`;
    case "roomForked":
      return say`The above was forked from the room ${value.source}. Its guests stayed there.`;
    case "modeChanged":
      return say`The mode is ${value.mode}. ${MODES[value.mode] ?? ""}`;
    case "modelChanged":
      return say`The model is now ${value.model}`;
    case "budgetChanged": {
      const whose = CAPS[value.scope] ?? say`The cap of ${view.person(value.scope)}`;
      return say`${whose} is ${capOf(value.cap) || "lifted"}.`;
    }
    case "skillAdded": {
      const how = value.replaced ? "replaced" : "installed";
      return say`The skill ${value.name} is ${how}: ${value.description}`;
    }
    case "skillRemoved":
      return say`The skill ${value.name} is removed.`;
    case "mcpChanged": {
      const { name, state, tools } = value;
      const now = { up: `up, with ${counted(tools, "tool")}`, off: "switched off" }[state];
      return say`The MCP server ${name} is ${now ?? state}.`;
    }
    default:
      return undefined;
  }
}

function arrival({ memberId, name, role, teammate }: MemberJoined, view: RoomView): Sentence {
  const [who, lets] = [view.person(memberId), PASS_LETS[role]];
  if (lets) return say`The host made a pass for ${who}: ${lets}.`;
  const mark = ` A ${TYPED} marks a name that was only typed: no team has certified it.`;
  const isFirstTyped = name.startsWith(TYPED) && view.typedSeatings === 1;
  const about = teammate ? ` ${certified(teammate)}` : isFirstTyped ? mark : "";
  return say`${who} joined${JOINED_AS[role] ?? ""}.${about}`;
}

function departure(left: MemberLeft, view: RoomView): Sentence {
  const { memberId, banned, kicked, expired, offTeam } = left;
  const who = view.person(memberId);
  if (offTeam) return say`${who} lost their seat: they or the room left the team.`;
  if (view.passes.has(memberId)) {
    return say`The pass of ${who} ${expired ? "expired" : kicked ? "was revoked" : "ended"}.`;
  }
  if (expired) return say`${who} is no longer paired.`;
  return say`${who} ${banned ? "was banned" : kicked ? "was removed" : "left"}.`;
}

export function certified({ name, device }: Teammate): string {
  return `The team certifies the name ${name}, on device ${device}.`;
}

/** Who signed is all that is known of an outside agent. Its name is the host's choice. */
export function origin({ signer, teammate }: TaskOrigin): string {
  if (!signer) return "An outside agent asks, unsigned.";
  const name = teammate?.name;
  const whose = name ? `which the team certifies as ${name}'s` : "with no certified name";
  return `An outside agent asks, signed by the key ${signer}, ${whose}.`;
}

/** `prompt.passed` has no answer, since it can only be a yes. */
export function verdict(noun: string, id: string, event: Event, view: RoomView): Sentence {
  const { answer = Answer.ALLOWED } = event.body.value as { answer?: Answer };
  return say`${noun} ${id} ${ANSWERS[answer] ?? "was settled"}${by(event, view)}.`;
}

export function by({ actor }: Event, view: RoomView): Sentence {
  return view.names.has(actor) ? say` by ${view.person(actor)}` : [];
}
