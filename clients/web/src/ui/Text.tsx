// The only ways in which other people's text reaches the page.

import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Person } from "../room/view";
import { drawMarkdown } from "../text/markdown";
import { exactPieces, oneLine, visible } from "../text/visible";

const BRIEF_LINES = 20;
const BRIEF_CHARACTERS = 1500;

/** With the id, since that is the part that its owner did not choose. */
export function Name({ who }: { who: Person }) {
  return (
    <span class="who">
      <bdi class="name">{oneLine(who.name)}</bdi> <span class={`id ${who.id}`}>{who.id}</span>
    </span>
  );
}

/** Left to right whatever its script, which is the order in which a shell reads it. */
export function Exact({ text, lines = false }: { text: string; lines?: boolean }) {
  const pieces = useMemo(
    () => exactPieces(text, { lines }).map((x) => (x.spelled ? <mark>{x.text}</mark> : x.text)),
    [text, lines],
  );
  return <span class="exact">{pieces}</span>;
}

export function Diff({ diff }: { diff: string }) {
  const rows = useMemo(() => {
    const lines = diff.replace(/\n$/, "").split("\n");
    const headed = lines[0]?.startsWith("--- ") && lines[1]?.startsWith("+++ ");
    const kinds: Partial<Record<string, string>> = { "+": "added", "-": "removed", " ": "same" };
    return lines.map((line, index) => {
      const kind = headed && index < 2 ? undefined : kinds[line.charAt(0)];
      return (
        <div class={kind ?? "place"}>
          <span class="sign">{kind ? line.charAt(0) : ""}</span>
          <Exact text={kind ? line.slice(1) : line} />
        </div>
      );
    });
  }, [diff]);
  return <div class="code diff">{rows}</div>;
}

/** Cut short until it is asked for, so that one message cannot bury the rest. */
export function Plain({ text }: { text: string }) {
  const [whole, setWhole] = useState(false);
  const brief = text.slice(0, BRIEF_CHARACTERS).split("\n", BRIEF_LINES).join("\n");
  return (
    <>
      <p class="plain" dir="auto">
        {visible(whole || brief === text ? text : `${brief}…`)}
      </p>
      {brief !== text && (
        <button type="button" class="link" onClick={() => setWhole(!whole)}>
          {whole ? "Show less" : "Show all"}
        </button>
      )}
    </>
  );
}

export function Markdown({ text }: { text: string }) {
  const target = useRef<HTMLDivElement>(null);
  const drawn = useRef<string[]>([]);
  useLayoutEffect(() => {
    if (target.current) drawn.current = drawMarkdown(target.current, text, drawn.current);
  }, [text]);
  return <div class="markdown" ref={target} />;
}

export function Problem({ text }: { text: string }) {
  return text ? (
    <p class="problem" role="alert">
      {oneLine(text)}
    </p>
  ) : null;
}
