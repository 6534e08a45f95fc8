import { useLayoutEffect } from "preact/hooks";
import type { Visit } from "../client/visit";
import { oneLine } from "../text/visible";
import { answerable } from "./cards/Cards";
import { JoinPage } from "./JoinPage";
import { Room } from "./Room";

export function App({ visit }: { visit: Visit }) {
  const { cards, workspace } = visit.view;
  const waiting = [...cards.values()].filter((card) => answerable(visit, card)).length;
  const title = `${waiting ? `(${waiting}) ` : ""}${workspace ? `${oneLine(workspace)} · ` : ""}`;
  useLayoutEffect(() => {
    document.title = `${title}Moothall`;
  }, [title]);
  return visit.stage === "inside" ? <Room visit={visit} /> : <JoinPage visit={visit} />;
}
