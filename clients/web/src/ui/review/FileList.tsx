// The files of a diff at a glance, and what no diff can carry.

import { useState } from "preact/hooks";
import type { DiffFile, LeftOut } from "../../gen/thread_pb";
import { KINDS } from "../../room/changes";
import { counted } from "../../room/sentence";
import { linesIn } from "../../room/threadNotices";
import { oneLine } from "../../text/visible";
import { Exact } from "../Text";
import { batches, WhenNear } from "../WhenNear";

const BRIEF_FILES = 12;
const BATCH_FILES = 50;

/** Which files a verdict will take. */
export interface Choosing {
  omitted: ReadonlySet<string>;
  setOmitted(paths: ReadonlySet<string>): void;
}

interface Props {
  files: DiffFile[];
  choosing?: Choosing;
  onOpen(path: string): void;
}

export function FileList({ files, choosing, onOpen }: Props) {
  const [isWhole, setWhole] = useState(false);
  // A marked file is never among those that must be asked for.
  const listed = files.filter((file, place) => isWhole || place < BRIEF_FILES || file.marks.length);
  const toggleAll = () =>
    choosing?.setOmitted(new Set(choosing.omitted.size ? [] : files.map(({ path }) => path)));
  return (
    <section class="file-list" aria-label="Files">
      <div class="part-head">
        <h3>{counted(files.length, "file")}</h3>
        <Size files={files} />
        {choosing && files.length > 1 && (
          <button type="button" class="link" onClick={toggleAll}>
            {choosing.omitted.size ? "Choose all" : "Choose none"}
          </button>
        )}
      </div>
      {batches(listed, BATCH_FILES).map((some, number) => (
        <WhenNear key={number} lines={some.length * 1.5} eager={number === 0}>
          <ul>
            {some.map((file) => (
              <Row key={file.path} {...{ file, choosing, onOpen }} />
            ))}
          </ul>
        </WhenNear>
      ))}
      {listed.length < files.length && (
        <button type="button" class="link" onClick={() => setWhole(true)}>
          List the other {counted(files.length - listed.length, "file")}
        </button>
      )}
    </section>
  );
}

function Row({ file, choosing, onOpen }: Omit<Props, "files"> & { file: DiffFile }) {
  const toggle = () => {
    const omitted = new Set(choosing?.omitted);
    if (!omitted.delete(file.path)) omitted.add(file.path);
    choosing?.setOmitted(omitted);
  };
  return (
    <li>
      {choosing && (
        <label class="check">
          <input
            type="checkbox"
            aria-label={`Take ${oneLine(file.path)}`}
            checked={!choosing.omitted.has(file.path)}
            onChange={toggle}
          />
        </label>
      )}
      <div>
        <button type="button" class="path" onClick={() => onOpen(file.path)}>
          <Exact text={file.path} />
        </button>
        <Tags file={file} />
      </div>
      <Size files={[file]} />
    </li>
  );
}

/** They stand in boxes of their own, which no file's name can imitate. */
export function Tags({ file }: { file: DiffFile }) {
  const kind = KINDS[file.kind];
  return (
    <>
      {kind && (
        <span class="chip">
          {kind}
          {file.oldPath && " from "}
          <Exact text={file.oldPath} />
        </span>
      )}
      {file.marks.map((mark) => (
        <strong class="chip marked">{oneLine(mark)}</strong>
      ))}
      {file.changedSinceSeen && <span class="chip fresh">changed since last seen</span>}
    </>
  );
}

export function Size({ files }: { files: DiffFile[] }) {
  const { added, removed } = linesIn(files);
  return (
    <span class="size">
      <span class="plus">+{added}</span> <span class="minus">−{removed}</span>
    </span>
  );
}

export function LeftOutList({ leftOut }: { leftOut: LeftOut[] }) {
  if (!leftOut.length) return null;
  return (
    <details class="left-out">
      <summary>Left out: {counted(leftOut.length, "path")} that no proposal can carry</summary>
      <ul>
        {leftOut.map(({ path, reason }) => (
          <li>
            <code>
              <Exact text={path} />
            </code>
            <span class="chip">{oneLine(reason)}</span>
          </li>
        ))}
      </ul>
    </details>
  );
}
