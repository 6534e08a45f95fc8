import { useState } from "preact/hooks";
import { ops } from "../../client/operations";
import type { Visit } from "../../client/visit";
import type { LeaveToRun } from "../../gen/thread_pb";
import { useAction } from "../hooks";
import { Name, Problem } from "../Text";
import { Skills } from "./Skills";
import { Spending } from "./Spending";

/** `shown` matters on a narrow page only. A wide one always has room for it. */
export function People({ visit, shown }: { visit: Visit; shown: boolean }) {
  const { members, me, passes } = visit.view;
  return (
    <aside id="people" class={shown ? "shown" : ""} aria-label="People">
      <h2>People</h2>
      <ul tabIndex={members.size > 2 ? 0 : undefined}>
        {[...members.values()].map((member) => (
          <li key={member.id} class={member.here && !visit.ending ? "here" : ""}>
            <Name who={member} />
            <span class="role">
              {member.id === me && "you, "}
              {member.role === "host" ? "decides what runs" : member.role}
              {passes.has(member.id) ? ", by a pass" : !member.here && ", away"}
            </span>
            {member.leave && <span class="role">{leaveOf(member.leave)}</span>}
          </li>
        ))}
      </ul>
      {visit.may(ops.listSkills) && <Skills visit={visit} />}
      {visit.may(ops.showBudget) && <Spending visit={visit} />}
      {visit.may(ops.leave) && <Leave visit={visit} />}
    </aside>
  );
}

function leaveOf({ everyThread, threadIds }: LeaveToRun): string {
  return `may run commands in ${everyThread ? "every thread" : threadIds.join(", ")}`;
}

function Leave({ visit }: { visit: Visit }) {
  const [asked, setAsked] = useState(false);
  const { run, problem } = useAction();
  const back = visit.view.role === "device" ? "a new pairing link" : "to knock";
  return (
    <div class="leave">
      <button type="button" aria-expanded={asked} onClick={() => setAsked(!asked)}>
        {asked ? "Stay" : "Leave the room"}
      </button>
      {asked && (
        <button type="button" class="danger" onClick={() => run(() => visit.leave())}>
          Give up my seat
        </button>
      )}
      {asked && <p>You will need {back} to come back.</p>}
      <Problem text={problem} />
    </div>
  );
}
