// What a paired device reads before it lets the model answer a teammate.

import type { BriefingRequested } from "../../gen/events_pb";
import { Exact } from "../Text";

export function Question({ request }: { request: BriefingRequested }) {
  return (
    <>
      <p>
        From <Exact text={request.teammate?.name ?? ""} />, on the device{" "}
        <Exact text={request.teammate?.device ?? ""} />
      </p>
      <div class="code">
        <Exact text={request.question} lines />
      </div>
      <p>
        The answer draws on this room's conversation and tool calls, and costs you a model call. If
        you share with the team, a device that has had one yes needs no more.
      </p>
    </>
  );
}
