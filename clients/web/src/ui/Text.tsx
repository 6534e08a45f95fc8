// The only ways in which other people's text reaches the page.

import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Person, Sentence } from "../room/sentence";
import { drawMarkdown } from "../text/markdown";
import { exactPieces, oneLine, visible } from "../text/visible";
import { batches, WhenNear } from "./WhenNear";

const BRIEF_LINES = 20;
const BRIEF_CHARACTERS = 1500;
const STRETCH_LINES = 200;
const KINDS: Partial<Record<string, string>> = { "+": "added", "-": "removed", " ": "same" };

/** With the id, since that is the part that its owner did not choose. */
export function Name({ who }: { who: Person }) {
  return (
    <span class="who">
      <bdi class="name">{oneLine(who.name)}</bdi> <span class={`id ${who.id}`}>{who.id}</span>
    </span>
  );
}

export function Said({ sentence }: { sentence: Sentence }) {
  return (
    <>
      {sentence.map((part) => {
        if (typeof part === "string") return oneLine(part);
        if ("strong" in part) return <strong>{part.strong}</strong>;
        return "exact" in part ? <Exact text={part.exact} /> : <Name who={part} />;
      })}
    </>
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
  const stretches = useMemo(() => {
    const lines = diff.replace(/\n$/, "").split("\n");
    const headed = lines[0]?.startsWith("--- ") && lines[1]?.startsWith("+++ ");
    // The last is drawn at once, so that the end of a card is truly its end.
    return batches(lines, STRETCH_LINES).map((some, number, all) => (
      <WhenNear lines={some.length} eager={number === 0 || number === all.length - 1}>
        <Stretch lines={some} head={headed && number === 0 ? 2 : 0} />
      </WhenNear>
    ));
  }, [diff]);
  return <div class="code diff">{stretches}</div>;
}

/** Some lines of a diff, of which the first `head` name its file. */
function Stretch({ lines, head }: { lines: string[]; head: number }) {
  return (
    <div>
      {lines.map((line, index) => {
        const kind = index < head ? undefined : KINDS[line.charAt(0)];
        return (
          <div class={kind ?? "place"}>
            <span class="sign">{kind ? line.charAt(0) : ""}</span>
            <Exact text={kind ? line.slice(1) : line} />
          </div>
        );
      })}
    </div>
  );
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
  const [tooHeavy, setTooHeavy] = useState(false);
  useLayoutEffect(() => {
    if (!target.current) return;
    const blocks = drawMarkdown(target.current, text, drawn.current);
    if (blocks) drawn.current = blocks;
    else setTooHeavy(true);
  }, [text]);
  return tooHeavy ? <Plain text={text} /> : <div class="markdown" ref={target} />;
}

export function Problem({ text }: { text: string }) {
  return text ? (
    <p class="problem" role="alert">
      {oneLine(text)}
    </p>
  ) : null;
}
