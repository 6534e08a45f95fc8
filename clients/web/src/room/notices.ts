// The events that a person reads as one line in the conversation.

import { Answer, Cut, type Event, RunOutcome, type TaskOrigin } from "../gen/events_pb";
import type { Teammate } from "../gen/team_pb";
import { capOf } from "../text/amounts";
import { redoing, undoing } from "./changes";
import type { Entry, RoomView } from "./view";

type Note = Omit<Extract<Entry, { kind: "note" }>, "kind">;

export const MODES: Partial<Record<string, string>> = {
  ask: "Writes and commands ask.",
  edits: "Writes pass and commands ask. Both ask once a guest has prompted.",
  auto: "Writes and commands pass. Both ask once a guest has prompted.",
  plan: "Nothing is written or run.",
};
const JOINED_AS: Partial<Record<string, string>> = {
  viewer: " as a viewer",
  device: " as the host's device",
};
export const PASS_LETS: Partial<Record<string, string>> = {
  agent: "an outside agent can hand this room tasks",
  importer: "a chat service can offer the host text",
};
const OUTCOMES: Partial<Record<RunOutcome, string>> = {
  [RunOutcome.ABORTED]: "The run was stopped.",
  [RunOutcome.FAILED]: "The run failed.",
  [RunOutcome.INTERRUPTED]: "The run was interrupted.",
  [RunOutcome.REFUSED]: "The host did not pass this prompt.",
};
const CUT_BY: Partial<Record<Cut, string>> = {
  [Cut.OUTPUT_LIMIT]: " at the model's output limit",
  [Cut.CONTEXT_FULL]: " because the model's context was full",
};
const UNMET: Partial<Record<Answer, string>> = {
  [Answer.REFUSED]: "was refused",
  [Answer.LAPSED]: "lapsed without an answer",
  [Answer.WITHDRAWN]: "was withdrawn",
};

/** In a team's room, hostd puts it before each name that no certificate vouches for. */
const TYPED = "~";
const MARK = ` A ${TYPED} marks a name that was only typed: no team has certified it.`;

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

export function noteOn(view: RoomView, { body }: Event): Note | undefined {
  switch (body.case) {
    case "roomOpened":
      return { who: view.person("host"), text: `opened ${body.value.workspace}.` };
    case "roomClosed":
      return { text: "The host closed the room." };
    case "roomForked":
      return { text: "The above was forked from another room. Its guests stayed there." };
    case "memberJoined": {
      const { memberId, role, teammate } = body.value;
      const lets = PASS_LETS[role];
      if (lets) return { who: view.person(memberId), text: `has a pass from the host: ${lets}.` };
      const firstTyped = [...view.names].find(([, name]) => name.startsWith(TYPED))?.[0];
      const about = teammate ? ` ${certified(teammate)}` : firstTyped === memberId ? MARK : "";
      return { who: view.person(memberId), text: `joined${JOINED_AS[role] ?? ""}.${about}` };
    }
    case "memberLeft": {
      const { memberId, banned, kicked, expired, offTeam } = body.value;
      if (view.passes.has(memberId)) {
        const end = expired ? "expired" : kicked ? "was revoked" : "ended";
        return { who: view.person(memberId), text: `no longer has a pass: it ${end}.` };
      }
      const left = offTeam ? "lost their seat: they or the room left the team." : "left.";
      const how = banned ? "was banned." : kicked ? "was removed." : left;
      return { who: view.person(memberId), text: expired ? "is no longer paired." : how };
    }
    case "roleChanged":
      return { who: view.person(body.value.memberId), text: `is now a ${body.value.role}.` };
    case "joinDecided": {
      const how = UNMET[body.value.answer];
      return how ? { text: `A knock ${how}.` } : undefined;
    }
    case "accessRequested":
      return { who: view.person(body.value.memberId), text: "asked to write." };
    case "accessDecided":
      return { text: `The request to write ${UNMET[body.value.answer] ?? "was allowed"}.` };
    case "briefingRequested":
      return { text: `${body.value.teammate?.name} asked this room a question.` };
    case "briefingDecided":
      return { text: `The question ${UNMET[body.value.answer] ?? "was allowed"}.` };
    case "importOffered":
      return { who: view.person(body.value.memberId), text: "offered the agent notes." };
    case "importDecided":
      return { text: `The offer ${UNMET[body.value.answer] ?? "was accepted"}.` };
    case "skillAdded": {
      const { name, description, replaced } = body.value;
      return {
        text: `The skill ${name} is ${replaced ? "replaced" : "installed"}: ${description}`,
      };
    }
    case "skillRemoved":
      return { text: `The skill ${body.value.name} is removed.` };
    case "notesGiven": {
      const { name, kind } = body.value;
      return { text: `The host gave the agent ${name}'s ${kind}. Every later run is tainted.` };
    }
    case "toolFinished": {
      const { source } = body.value;
      if (!source) return undefined;
      return { text: `That came from ${source}, outside the room. The run is tainted.` };
    }
    case "runRetrying": {
      const { error, waitSeconds } = body.value;
      const text = `${error?.message ?? ""} Trying again in ${Math.ceil(waitSeconds)} s.`;
      return { text, bad: true };
    }
    case "runWaiting":
      return {
        text: `The model has sent nothing for ${body.value.silentSeconds} s. Still waiting.`,
      };
    case "messageFinished": {
      const { cutShort } = body.value;
      return cutShort ? { text: `The reply was cut short${CUT_BY[cutShort] ?? ""}.` } : undefined;
    }
    case "runFinished": {
      const { outcome, error } = body.value;
      const text = [OUTCOMES[outcome], error?.message].filter(Boolean).join(" ");
      return text ? { text, bad: outcome === RunOutcome.FAILED } : undefined;
    }
    case "runUndone":
      return { text: undoing(body.value) };
    case "runRedone":
      return { text: redoing(body.value) };
    case "contextTrusted":
      return { text: "The host trusts what has been said so far." };
    case "contextCleared":
      return { text: "The host emptied the model's context." };
    case "contextCompacted":
      return { text: `The context was filling up, so ${body.value.turns} turns became a summary.` };
    case "mcpChanged": {
      const { name, state, tools } = body.value;
      const up = `up, with ${tools} tool${tools === 1 ? "" : "s"}`;
      const now = state === "up" ? up : state === "off" ? "switched off" : state;
      return { text: `The MCP server ${name} is ${now}.`, bad: state === "down" };
    }
    case "modeChanged":
      return { text: `The mode is ${body.value.mode}. ${MODES[body.value.mode] ?? ""}` };
    case "budgetChanged": {
      const { scope } = body.value;
      const cap = capOf(body.value.cap);
      if (scope === "room") return { text: `The room's cap is ${cap || "lifted"}.` };
      if (scope === "guests")
        return { text: `The default cap for each guest is ${cap || "lifted"}.` };
      const text = cap ? `has a cap of ${cap}.` : "no longer has a cap of their own.";
      return { who: view.person(scope), text };
    }
    case "modelChanged":
      return { text: `The model is now ${body.value.model}.` };
    default:
      return undefined;
  }
}
