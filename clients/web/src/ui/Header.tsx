import type { Visit } from "../client/visit";
import { oneLine } from "../text/visible";
import { Icon } from "./Icon";
import { switchTheme } from "./theme";

/** On a narrow page, one of these lists can be open. A wide one always shows both. */
export type Panel = "threads" | "people";

interface Props {
  visit: Visit;
  /** How many other threads need this member. Absent in a room without threads. */
  needing?: number;
  panel?: Panel;
  setPanel(panel?: Panel): void;
}

export function Header({ visit, needing, panel, setPanel }: Props) {
  const { view } = visit;
  const here = [...view.members.values()].filter((member) => member.here).length;
  const toggle = (which: Panel) => {
    if (which === "people" && panel !== which) visit.refreshPeople();
    setPanel(panel === which ? undefined : which);
  };
  const opening = (which: Panel) => ({
    class: "quiet",
    "aria-expanded": panel === which,
    "aria-controls": which,
    onClick: () => toggle(which),
  });
  return (
    <header>
      <img src="assets/icon.svg" alt="" width="24" height="24" />
      <h1>
        <bdi>{oneLine(view.workspace)}</bdi>
      </h1>
      <span class="hosted">
        hosted by <bdi>{oneLine(view.person("host").name)}</bdi>
      </span>
      {needing !== undefined && (
        <button type="button" {...opening("threads")}>
          Threads{" "}
          {needing > 0 && (
            <span class="badge">
              {needing} <span class="unseen">for you</span>
            </span>
          )}
        </button>
      )}
      <button type="button" aria-label={`People: ${here} here`} {...opening("people")}>
        <Icon name="people" /> {here}
      </button>
      <button type="button" class="quiet" aria-label="Switch theme" onClick={switchTheme}>
        <Icon name="theme" />
      </button>
    </header>
  );
}
