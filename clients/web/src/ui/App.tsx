import { useLayoutEffect } from "preact/hooks";
import type { Visit } from "../client/visit";
import { oneLine } from "../text/visible";
import { JoinPage } from "./JoinPage";
import { Room } from "./Room";

export function App({ visit }: { visit: Visit }) {
  const { cards, workspace } = visit.view;
  const waiting = [...cards.values()].filter((card) => visit.may(card.operation)).length;
  const title = `${waiting ? `(${waiting}) ` : ""}${workspace ? `${oneLine(workspace)} · ` : ""}`;
  useLayoutEffect(() => {
    document.title = `${title}Moothall`;
  }, [title]);
  return visit.stage === "inside" ? <Room visit={visit} /> : <JoinPage visit={visit} />;
}
