import { useEffect, useState } from "preact/hooks";
import { ops } from "../../client/operations";
import type { Visit } from "../../client/visit";
import type { Skill } from "../../gen/skill_pb";
import { oneLine } from "../../text/visible";
import { useAction } from "../hooks";
import { Problem } from "../Text";

/** It asks each time that it opens, since the host can also add skills from outside the room. */
export function Skills({ visit }: { visit: Visit }) {
  const [open, setOpen] = useState(false);
  const [skills, setSkills] = useState<Skill[]>();
  const { run, problem } = useAction();
  useEffect(() => {
    if (open) void run(async () => setSkills((await visit.call(ops.listSkills, {})).skills));
  }, [open, visit.view.skillChanges]);
  return (
    <details class="skills" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>Skills</summary>
      {skills?.length === 0 && <p>The host has added none.</p>}
      <dl tabIndex={skills?.length ? 0 : undefined}>
        {skills?.map(({ name, description }) => (
          <div key={name}>
            <dt>
              <bdi>{oneLine(name)}</bdi>
            </dt>
            <dd>{oneLine(description)}</dd>
          </div>
        ))}
      </dl>
      <Problem text={problem} />
    </details>
  );
}
