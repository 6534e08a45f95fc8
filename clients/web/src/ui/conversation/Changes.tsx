// What a run changed as one line, which unfolds to the files and the diff.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { RunChanged } from "../../gen/undo_pb";
import { beyond, described, some } from "../../room/changes";
import { oneLine } from "../../text/visible";
import { Icon } from "../Icon";
import { Diff } from "../Text";

const LISTED = 100;

interface Props {
  changed: RunChanged;
  place: number;
  unfolded: Set<number>;
}

/** Each file's part starts with its two names, which is how `Diff` knows them from changes. */
function byFile(diff: string): string[] {
  // A line of a file has a mark before it, and only a line feed ends one.
  return diff.split(/\n(?=diff --git )/).map((part) => {
    const found = /^diff [^\n]*\n((?:[a-z][^\n]*\n)*)(--- [^\n]*\n\+\+\+ [^\n]*\n)/.exec(part);
    return found ? `${found[2]}${found[1]}${part.slice(found[0].length)}` : part;
  });
}

export function Changes({ changed, place, unfolded }: Props) {
  const { runId, files, fileCount, diff, cut, unrestorable, problem, doubt } = changed;
  const [open, setOpen] = useState(unfolded.has(place));
  const pressed = useRef<HTMLElement | null>(null);
  useLayoutEffect(() => {
    if (open) pressed.current?.parentElement?.scrollIntoView({ block: "nearest" });
  }, [open]);
  const toggle = ({ currentTarget }: { currentTarget: HTMLElement }) => {
    pressed.current = currentTarget;
    if (!unfolded.delete(place)) unfolded.add(place);
    setOpen(!open);
  };
  if (!fileCount) {
    const text = problem
      ? `${runId} cannot be undone, and has no diff. ${problem}`
      : `${runId} changed only what no snapshot holds. ${beyond(unrestorable)}`;
    return <p class={problem ? "entry note bad" : "entry note"}>{oneLine(text)}</p>;
  }
  const paths = files.map((file) => file.path);
  return (
    <div class="entry tool changes">
      <button type="button" class="tool-line" aria-expanded={open} onClick={toggle}>
        <Icon name="fold" />
        <span class="tool-name">{oneLine(runId)} changed</span>{" "}
        <span class="subject">{oneLine(some(paths, fileCount))}</span>{" "}
        <span class="state done">{fileCount === 1 ? "1 file" : `${fileCount} files`}</span>
      </button>
      {open && (
        <div class="tool-details">
          <p>{oneLine(some(files.map(described), fileCount, LISTED))}</p>
          {doubt && <p>{doubt} Some of this may not be the run's, so it cannot be undone.</p>}
          {byFile(diff).map((part) => (
            <Diff diff={part} />
          ))}
          {cut && <p>That is only the start. An undo takes back all of it.</p>}
          {unrestorable.length > 0 && <p>{oneLine(beyond(unrestorable, LISTED))}</p>}
        </div>
      )}
    </div>
  );
}
