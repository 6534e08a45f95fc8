// What a card says. The facts come last, so that a yes is offered only after they were in view.

import { useMemo } from "preact/hooks";
import { sizeOf } from "../../room/cards";
import type { Card } from "../../room/view";
import { oneLine } from "../../text/visible";
import { Diff, Exact, Said } from "../Text";

export function CardBody({ card, answers }: { card: Card; answers: boolean }) {
  const { text, form, path, reason, facts = [], answerFacts = [], warnings = [] } = card;
  const size = useMemo(() => sizeOf(text), [text]);
  const lead = [reason, size].filter(Boolean).join(" ");
  const all = [...(lead ? [[lead]] : []), ...facts, ...(answers ? answerFacts : [])];
  const quoted = (
    <div class={form === "command" ? "code command" : "code"}>
      <Exact text={text} lines={form !== "name"} />
    </div>
  );
  return (
    <>
      {form === "name" && quoted}
      <p>
        {card.isTainted && <strong class="tainted">Tainted</strong>} <Said sentence={card.source} />
      </p>
      {path && (
        <p class="path">
          <Exact text={path} />
        </p>
      )}
      {form === "diff" ? <Diff diff={text} /> : text && form !== "name" && quoted}
      {all.length + warnings.length > 0 && (
        <ul class="facts">
          {all.map((fact) => (
            <li>
              <Said sentence={fact} />
            </li>
          ))}
          {warnings.map((warning) => (
            <li class="warning">{oneLine(warning)}</li>
          ))}
        </ul>
      )}
    </>
  );
}
