// Completes @file in a prompt with the names that the host finds.

import type { RefObject } from "preact";
import { useRef, useState } from "preact/hooks";
import { ops } from "../../client/operations";
import type { Visit } from "../../client/visit";
import { oneLine } from "../../text/visible";

const PAUSE_MS = 80;
const SHOWN = 6;

export function useFileNames(
  visit: Visit,
  field: RefObject<HTMLTextAreaElement | null>,
  enabled: boolean,
  setText: (text: string) => void,
) {
  const [paths, setPaths] = useState<string[]>([]);
  const [active, setActive] = useState(0);
  const latestQuery = useRef(0);

  /** What stands between an @ and the caret. */
  function query(): string | undefined {
    const before = field.current?.value.slice(0, field.current.selectionStart);
    return before?.slice(-300).match(/(?:^|\s)@(\S*)$/)?.[1];
  }

  function close(): void {
    latestQuery.current++;
    setPaths([]);
  }

  function look(): void {
    const wanted = query();
    if (wanted === undefined || !enabled || !visit.may(ops.findFiles)) return void close();
    const mine = ++latestQuery.current;
    setTimeout(async () => {
      if (mine !== latestQuery.current) return;
      // A room that reviews prompts lists no files. The name can still be typed.
      const found = await visit.call(ops.findFiles, { query: wanted }).catch(() => undefined);
      if (mine !== latestQuery.current) return;
      setPaths(found?.paths.slice(0, SHOWN) ?? []);
      setActive(0);
    }, PAUSE_MS);
  }

  function pick(path: string | undefined): void {
    const [box, typed] = [field.current, query()];
    close();
    if (!box || typed === undefined || path === undefined) return;
    box.setRangeText(`${path} `, box.selectionStart - typed.length, box.selectionStart, "end");
    setText(box.value);
  }

  /** Says whether the key was for the list. */
  function takes(event: KeyboardEvent): boolean {
    if (!paths.length || event.shiftKey) return false;
    if (event.key === "ArrowDown") setActive((active + 1) % paths.length);
    else if (event.key === "ArrowUp") setActive((active + paths.length - 1) % paths.length);
    else if (event.key === "Enter" || event.key === "Tab") pick(paths[active]);
    else if (event.key === "Escape") close();
    else return false;
    event.preventDefault();
    return true;
  }

  const list = paths.length > 0 && (
    <div id="files" role="listbox" aria-label="Files">
      {paths.map((path, index) => (
        <div
          key={path}
          id={`file-${index}`}
          role="option"
          tabIndex={-1}
          aria-selected={index === active}
          onMouseDown={(event) => {
            event.preventDefault();
            pick(path);
          }}
        >
          {oneLine(path)}
        </div>
      ))}
    </div>
  );
  const attributes = list
    ? { "aria-controls": "files", "aria-activedescendant": `file-${active}` }
    : {};
  return { list, attributes, look, close, takes };
}
