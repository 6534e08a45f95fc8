import { useState } from "preact/hooks";
import { ops } from "../client/operations";
import type { Visit } from "../client/visit";
import { oneLine } from "../text/visible";
import { Activity } from "./Activity";
import { Announcer } from "./Announcer";
import { Cards } from "./cards/Cards";
import { AskToWrite } from "./composer/AskToWrite";
import { Composer } from "./composer/Composer";
import { Transcript } from "./conversation/Transcript";
import { Ended } from "./Ended";
import { Icon } from "./Icon";
import { People } from "./people/People";
import { StatusLine } from "./StatusLine";
import { switchTheme } from "./theme";

export function Room({ visit }: { visit: Visit }) {
  const { view, ending } = visit;
  const [showPeople, setShowPeople] = useState(false);
  const [sent, setSent] = useState(0);
  const here = [...view.members.values()].filter((member) => member.here).length;
  return (
    <div class="room">
      <header>
        <img src="assets/icon.svg" alt="" width="24" height="24" />
        <h1>
          <bdi>{oneLine(view.workspace)}</bdi>
        </h1>
        <span class="hosted">
          hosted by <bdi>{oneLine(view.person("host").name)}</bdi>
        </span>
        <button
          type="button"
          class="quiet show-people"
          aria-label={`People: ${here} here`}
          aria-expanded={showPeople}
          aria-controls="people"
          onClick={() => {
            if (!showPeople) visit.refreshPeople();
            setShowPeople(!showPeople);
          }}
        >
          <Icon name="people" /> {here}
        </button>
        <button type="button" class="quiet" aria-label="Switch theme" onClick={switchTheme}>
          <Icon name="theme" />
        </button>
      </header>
      <People visit={visit} shown={showPeople} />
      <main>
        <Transcript view={view} sent={sent} />
        {/* Above the cards, so that what guests do cannot move the host's buttons. */}
        <div class="controls">{!ending && <Activity visit={visit} />}</div>
        <Cards visit={visit} />
        <div class="controls">
          {ending && <Ended visit={visit} ending={ending} />}
          {visit.may(ops.requestAccess) && <AskToWrite visit={visit} />}
          {visit.may(ops.postChat) && <Composer visit={visit} onSend={() => setSent(sent + 1)} />}
          {view.role === "device" && !ending && (
            <p class="fine">
              This device answers as the host, and trusts the relay to serve honest code.
            </p>
          )}
        </div>
        <Announcer view={view} />
      </main>
      <StatusLine visit={visit} />
    </div>
  );
}
