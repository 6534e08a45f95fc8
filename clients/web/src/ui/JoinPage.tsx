// All that comes before the room: the name, the knock, the wait, and being turned away.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { endingFor } from "../client/endings";
import { canRemember } from "../client/storage";
import type { Visit } from "../client/visit";
import { oneLine } from "../text/visible";
import { Ended } from "./Ended";

export function JoinPage({ visit }: { visit: Visit }) {
  return (
    <main class="join">
      <div class="join-box">
        <h1 class="brand">
          <img src="assets/icon.svg" alt="" width="32" height="32" />
          Moothall
        </h1>
        {visit.ending ? (
          <Ended visit={visit} ending={visit.ending} />
        ) : visit.stage === "door" ? (
          <NameForm visit={visit} />
        ) : (
          <Waiting visit={visit} />
        )}
      </div>
      <p class="fine">
        The room is encrypted between this page and the host. The relay serves the page, so you
        trust it to serve honest code. <code>moothall join</code> in a terminal does not.
      </p>
    </main>
  );
}

function NameForm({ visit }: { visit: Visit }) {
  const [name, setName] = useState(visit.name);
  const [remembers] = useState(canRemember);
  const field = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => field.current?.focus(), []);
  const knock = (event: Event) => {
    event.preventDefault();
    visit.knock(name.trim());
  };
  return (
    <form onSubmit={knock}>
      <h2>You are invited to a room</h2>
      <p>
        People here work with one coding agent, on the host's machine. The host decides what runs.
      </p>
      {!remembers && <p>This browser blocks storage, so a reload will lose your seat.</p>}
      <label for="name">Your name</label>
      <input
        id="name"
        ref={field}
        value={name}
        onInput={(event) => setName(event.currentTarget.value)}
        required
        pattern=".*\S.*"
        maxLength={64}
        autocomplete="nickname"
        enterKeyHint="go"
      />
      <button type="submit" class="primary">
        Knock
      </button>
    </form>
  );
}

function Waiting({ visit }: { visit: Visit }) {
  const [title, advice] = progress(visit);
  return (
    <div role="status">
      <h2>{title}</h2>
      <p>{oneLine(advice)}</p>
      <span class="pulse" />
    </div>
  );
}

function progress({ stage, trouble }: Visit): [string, string] {
  if (trouble) {
    const { title, advice } = endingFor(trouble);
    return [title, `${advice.replace(/, and try again\.$/, ".")} This page keeps trying.`];
  }
  if (stage === "waiting") return ["You have knocked", "The host has two minutes to answer."];
  if (stage === "loading") return ["Coming in", "Reading what has been said so far."];
  return ["Connecting", "Checking the host's keys against the link."];
}
