// A whole diff, file by file. Only what is near the view is fetched and drawn.

import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { DiffFile } from "../../gen/thread_pb";
import { ChangeKind } from "../../gen/undo_pb";
import { type Line, linesOf } from "../../text/patch";
import { oneLine } from "../../text/visible";
import { Exact, Problem } from "../Text";
import { batches, WhenNear } from "../WhenNear";
import { CommentForm, type Commenting, CommentText } from "./Comments";
import { Tags } from "./FileList";
import type { Pages } from "./pages";

const BATCH_FILES = 5;
const BATCH_LINES = 100;
const FRAME_LINES = 3;
const SIGNS = { added: "+", removed: "-", same: " ", place: "" };

/** A file to scroll to. Each request is a new object. */
export interface Sought {
  path: string;
}

interface Props {
  pages: Pages;
  files: DiffFile[];
  sought?: Sought;
  commenting?: Commenting;
}

export function Diffs({ pages, files, sought, commenting }: Props) {
  const byPath = useMemo(() => new Map(files.map((file) => [file.path, file])), [files]);
  const groups = useMemo(
    () =>
      batches([...pages.diffs], BATCH_FILES).map((diffs) => ({
        diffs,
        lines: diffs.reduce((sum, [, diff]) => sum + diff.split("\n").length + FRAME_LINES, 0),
      })),
    [pages, pages.count],
  );
  useLayoutEffect(() => {
    if (sought) void pages.reach(sought.path);
  }, [sought]);
  return (
    <div class="diffs">
      {groups.map(({ diffs, lines }, number) => (
        <WhenNear
          key={number}
          lines={lines}
          eager={number === 0 || diffs.some(([path]) => path === sought?.path)}
        >
          {diffs.map(([path, diff]) => (
            <FileDiff
              key={path}
              {...{ path, diff, commenting }}
              file={byPath.get(path)}
              sought={sought?.path === path ? sought : undefined}
            />
          ))}
        </WhenNear>
      ))}
      <Problem text={pages.problem} />
      {sought && pages.more && !pages.problem && !pages.diffs.has(sought.path) && (
        <p class="seeking" role="status">
          Fetching page {pages.count + 1} of the diff
        </p>
      )}
      {pages.more && <More key={pages.count} pages={pages} />}
    </div>
  );
}

/** It fetches the next page when the reader comes near it. */
function More({ pages }: { pages: Pages }) {
  const button = useRef<HTMLButtonElement>(null);
  useLayoutEffect(() => {
    if (!button.current) return;
    const sightings = new IntersectionObserver((all) => {
      if (all.some((x) => x.isIntersecting) && !pages.problem) void pages.next();
    });
    sightings.observe(button.current);
    return () => sightings.disconnect();
  }, [pages]);
  return (
    <button type="button" class="link" ref={button} onClick={() => pages.next()}>
      {pages.problem ? "Try again" : pages.count ? "Load more of the diff" : "Loading the diff"}
    </button>
  );
}

interface FileProps {
  path: string;
  diff: string;
  /** Absent for a file that the last proposal changed, and this one does not. */
  file?: DiffFile;
  sought?: Sought;
  commenting?: Commenting;
}

function FileDiff({ path, diff, file, sought, commenting }: FileProps) {
  const heading = useRef<HTMLHeadingElement>(null);
  const lines = useMemo(() => linesOf(diff), [diff]);
  /** The line that a comment is being written on. 0 is the file. */
  const [writingAt, writeAt] = useState<number>();
  useLayoutEffect(() => {
    if (!sought) return;
    heading.current?.closest(".file")?.scrollIntoView();
    heading.current?.focus({ preventScroll: true });
  }, [sought]);

  const mayComment = Boolean(file && commenting?.post);
  const numberOf = (line: Line) => (file?.kind === ChangeKind.DELETED ? line.before : line.after);
  const comments = useMemo(
    () => commenting?.comments.filter((comment) => comment.path === path) ?? [],
    [commenting?.comments],
  );
  const close = () => {
    writeAt(undefined);
    heading.current?.focus({ preventScroll: true });
  };
  const notesAt = (line?: number) => {
    const made = comments.filter((comment) => comment.line === line);
    const isWriting = mayComment && line !== undefined && writingAt === line;
    if (!commenting || !(made.length || isWriting)) return null;
    return (
      <div class="notes">
        {made.map((comment) => (
          <CommentText comment={comment} />
        ))}
        {isWriting && <CommentForm {...{ commenting, path, line }} onClose={close} />}
      </div>
    );
  };
  // Preact skips elements that it was given last time, so other threads' news redraws no line.
  const body = useMemo(
    () =>
      batches(lines, BATCH_LINES).map((some, number) => (
        <WhenNear key={number} lines={some.length} eager={number === 0}>
          {some.map((line) => (
            <>
              <Row line={line} number={mayComment ? numberOf(line) : undefined} writeAt={writeAt} />
              {notesAt(numberOf(line))}
            </>
          ))}
        </WhenNear>
      )),
    [lines, comments, writingAt, mayComment],
  );
  return (
    <div class="file">
      <div class="file-head">
        <h3 class="path" ref={heading} tabIndex={-1}>
          <Exact text={path} />
        </h3>
        {file ? <Tags file={file} /> : <span class="chip">no longer changed</span>}
        {mayComment && (
          <button
            type="button"
            class="link"
            aria-label={`Comment on ${oneLine(path)}`}
            onClick={() => writeAt(0)}
          >
            Comment
          </button>
        )}
      </div>
      {notesAt(0)}
      <div class="code lines">{body}</div>
    </div>
  );
}

interface RowProps {
  line: Line;
  /** Set if it can be commented on. */
  number?: number;
  writeAt(line: number): void;
}

function Row({ line, number, writeAt }: RowProps) {
  // The style sheet draws them, which keeps them out of what is copied.
  const numbers = { class: "numbers", "data-before": line.before, "data-after": line.after };
  return (
    <div class={`line ${line.kind}`}>
      {number ? (
        // A stop for each line would trap a keyboard, which gives the number in the file's form.
        <button
          type="button"
          {...numbers}
          tabIndex={-1}
          aria-label={`Comment on line ${number}`}
          onClick={() => writeAt(number)}
        />
      ) : (
        <span {...numbers} />
      )}
      <span class="sign">{SIGNS[line.kind]}</span>
      <Exact text={line.text} />
    </div>
  );
}
