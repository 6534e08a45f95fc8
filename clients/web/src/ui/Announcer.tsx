// What a screen reader says unasked. The conversation itself is silent: it is redrawn as it
// scrolls, and a reply would be read out a word at a time.

import { useRef } from "preact/hooks";
import { summary } from "../room/changes";
import { textOf } from "../room/sentence";
import type { Thread } from "../room/thread";
import type { Card, Entry, RoomView } from "../room/view";
import { oneLine } from "../text/visible";

const KEPT = 5;
const SPOKEN_CHARACTERS = 600;

/** It tells of the thread that is shown, and of the main one, which has the chat. */
export function Announcer({ view, shown }: { view: RoomView; shown: Thread }) {
  const told = useRef({
    entries: new Map<Thread, number>(),
    cards: new Set<Card>(),
    count: 0,
  }).current;
  const lines = useRef<{ key: number; text: string }[]>([]);
  const cards = [...view.cards.values()];
  const followed = [...new Set([view.main, shown])];
  const untold = (thread: Thread) =>
    thread.entries.slice(told.entries.get(thread) ?? thread.entries.length).slice(-KEPT);
  const news = [
    // What both conversations tell is said once.
    ...new Set(followed.flatMap(untold).map(spoken)),
    ...cards.filter((x) => !told.cards.has(x)).map((x) => `Card for the host: ${x.heading}.`),
  ];
  told.entries = new Map(followed.map((thread) => [thread, thread.entries.length]));
  told.cards = new Set(cards);
  const fresh = news.filter(Boolean).map((text) => ({ key: told.count++, text }));
  lines.current = [...lines.current, ...fresh].slice(-KEPT);
  return (
    <div class="unseen" role="log" aria-label="Announcements">
      {lines.current.map(({ key, text }) => (
        <p key={key}>{oneLine(text.slice(0, SPOKEN_CHARACTERS).replaceAll("\n", " "))}</p>
      ))}
    </div>
  );
}

// Others' words always come after ours, so that they cannot be heard as a card.
function spoken(entry: Entry): string {
  switch (entry.kind) {
    case "prompt":
      return `Prompt from ${entry.author.name}: ${entry.text}`;
    case "chat":
      return `${entry.to ? "Private chat" : "Chat"} from ${entry.author.name}: ${entry.text}`;
    case "reply":
      return `The agent says: ${entry.text}`;
    case "notice":
      return textOf(entry.sentence) + (entry.quoted ? `: ${entry.quoted}` : "");
    case "changes":
      return summary(entry.changed);
    case "tool":
      return "";
  }
}
