import { useLayoutEffect } from "preact/hooks";
import { ops } from "../client/operations";
import type { Visit } from "../client/visit";
import { oneLine } from "../text/visible";
import { JoinPage } from "./JoinPage";
import { Room } from "./Room";

export function App({ visit }: { visit: Visit }) {
  const { cards, workspace } = visit.view;
  const proposals = visit.may(ops.decideProposal) ? visit.view.openProposals().length : 0;
  const waiting = proposals + [...cards.values()].filter((x) => visit.may(x.operation)).length;
  const title = `${waiting ? `(${waiting}) ` : ""}${workspace ? `${oneLine(workspace)} · ` : ""}`;
  useLayoutEffect(() => {
    document.title = `${title}Moothall`;
  }, [title]);
  return visit.stage === "inside" ? <Room visit={visit} /> : <JoinPage visit={visit} />;
}
