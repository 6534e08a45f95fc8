import { useLayoutEffect, useMemo, useReducer, useRef } from "preact/hooks";
import type { Thread } from "../../room/thread";
import type { Entry as EntryData } from "../../room/view";
import { Icon } from "../Icon";
import { Entry, isAgents } from "./Entry";
import { Scroller } from "./scroller";

const CHUNK = 12;
const GUESSED_PX = 70 * CHUNK;

/** `sent` counts the reader's own messages. Each takes them to the end. */
export function Transcript({ thread, sent }: { thread: Thread; sent: number }) {
  const frame = useRef<HTMLElement>(null);
  const list = useRef<HTMLDivElement>(null);
  const scroller = useRef<Scroller | undefined>(undefined);
  const unfolded = useRef(new Set<number>()).current;
  const empties = useRef(new Map<number, { height: number; box: preact.VNode }>()).current;
  const [, redraw] = useReducer<number, void>((count) => count + 1, 0);
  useLayoutEffect(() => {
    if (!frame.current || !list.current) return;
    scroller.current = new Scroller(frame.current, list.current, redraw);
    return () => scroller.current?.stop();
  }, []);
  useLayoutEffect(() => scroller.current?.watch());
  useLayoutEffect(() => scroller.current?.jump("end"), [sent]);

  // The draft is drawn in the place that its message will take.
  const draft = useMemo<EntryData | undefined>(
    () => thread.draft && { kind: "reply", text: thread.draft.text },
    [thread.draft],
  );
  const length = thread.entries.length + (draft ? 1 : 0);
  const following = scroller.current?.following ?? true;
  const count = Math.floor(thread.entries.length / CHUNK) + 1;

  const drawEntry = (place: number) => {
    const entry = thread.entries[place] ?? draft;
    const leads = !isAgents(thread.entries[place - 1]);
    return entry && <Entry key={place} {...{ entry, place, leads, unfolded }} />;
  };
  const drawChunk = (number: number) => {
    if (scroller.current?.near.has(number) || number >= count - 2) {
      const size = Math.min(CHUNK, length - number * CHUNK);
      return (
        <div key={number} data-chunk={number}>
          {Array.from({ length: size }, (_, offset) => drawEntry(number * CHUNK + offset))}
        </div>
      );
    }
    // Preact skips an element that it was given last time.
    const height = scroller.current?.heights.get(number) ?? GUESSED_PX;
    if (empties.get(number)?.height !== height) {
      const box = <div key={number} data-chunk={number} style={{ height: `${height}px` }} />;
      empties.set(number, { height, box });
    }
    return empties.get(number)?.box;
  };
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key !== "Home" && event.key !== "End") return;
    event.preventDefault();
    scroller.current?.jump(event.key === "End" ? "end" : "start");
  };
  // What the reader unfolds must stay where it is, and not scroll away to keep the end in view.
  const onClick = ({ target }: MouseEvent) => {
    if ((target as Element).closest("button")) scroller.current?.hold();
  };
  return (
    <div class="transcript">
      <section ref={frame} aria-label="Conversation" tabIndex={0} {...{ onKeyDown, onClick }}>
        <div ref={list} class="entries">
          {Array.from({ length: count }, (_, number) => drawChunk(number))}
        </div>
      </section>
      {!following && (
        <button type="button" class="latest" onClick={() => scroller.current?.jump("end")}>
          <Icon name="down" /> Latest
        </button>
      )}
    </div>
  );
}
