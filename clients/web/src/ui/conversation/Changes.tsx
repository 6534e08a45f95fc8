// What a run changed as one line, which unfolds to the files and the diff.

import type { RunChanged } from "../../gen/undo_pb";
import { described, doubt, some, summary, unrestorable } from "../../room/changes";
import { counted } from "../../room/sentence";
import { oneLine } from "../../text/visible";
import { Diff } from "../Text";
import { type Place, Unfolding } from "./Unfolding";

const LISTED = 100;

/** Each file's part starts with its two names, which is how `Diff` knows them from changes. */
function byFile(diff: string): string[] {
  // A line of a file has a mark before it, and only a line feed ends one.
  return diff.split(/\n(?=diff --git )/).map((part) => {
    const found = /^diff [^\n]*\n((?:[a-z][^\n]*\n)*)(--- [^\n]*\n\+\+\+ [^\n]*\n)/.exec(part);
    return found ? `${found[2]}${found[1]}${part.slice(found[0].length)}` : part;
  });
}

export function Changes({ changed, ...place }: Place & { changed: RunChanged }) {
  const { runId, files, fileCount, problem } = changed;
  if (!fileCount) {
    return <p class={problem ? "entry note bad" : "entry note"}>{oneLine(summary(changed))}</p>;
  }
  const paths = files.map((file) => file.path);
  return (
    <div class="entry tool changes">
      <Unfolding
        {...place}
        name={`${runId} changed`}
        subject={some(paths, fileCount)}
        state={<span class="state done">{counted(fileCount, "file")}</span>}
        below={(open) => open && <Details changed={changed} />}
      />
    </div>
  );
}

function Details({ changed }: { changed: RunChanged }) {
  const lost = unrestorable(changed.unrestorable, LISTED);
  return (
    <div class="tool-details">
      <p>{oneLine(some(changed.files.map(described), changed.fileCount, LISTED))}</p>
      {changed.doubt && <p>{oneLine(doubt(changed))}</p>}
      {byFile(changed.diff).map((part) => (
        <Diff diff={part} />
      ))}
      {changed.cut && <p>That is only the start. An undo takes back all of it.</p>}
      {lost && <p>{oneLine(lost)}</p>}
    </div>
  );
}
