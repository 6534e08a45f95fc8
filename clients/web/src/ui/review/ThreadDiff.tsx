// What a thread has changed in its copy so far.

import { useState } from "preact/hooks";
import { ops } from "../../client/operations";
import type { Visit } from "../../client/visit";
import type { Thread } from "../../room/thread";
import { NextStep } from "../threads/NextStep";
import { Diffs, type Sought } from "./Diffs";
import { FileList, LeftOutList } from "./FileList";
import { usePages } from "./pages";
import { ReviewBar } from "./ReviewBar";

export function ThreadDiff({ visit, thread }: { visit: Visit; thread: Thread }) {
  // It holds still while it is read, however the agent goes on.
  const [shown, show] = useState({ revision: thread.revision, wasIdle: thread.isIdle });
  const isStale = shown.revision !== thread.revision || (!shown.wasIdle && thread.isIdle);
  const refresh = () => show({ revision: thread.revision, wasIdle: thread.isIdle });
  const pages = usePages(
    (page) => visit.call(ops.diffThread, { threadId: thread.id, page }),
    shown,
  );
  const [sought, seek] = useState<Sought>();
  const { files = [], leftOut = [] } = pages.first ?? {};
  return (
    <>
      <ReviewBar thread={thread} what="Changes so far">
        {isStale && (
          <div class="bar-actions">
            <button type="button" onClick={refresh}>
              Show the latest
            </button>
          </div>
        )}
      </ReviewBar>
      <section class="sheet" aria-label="Changes" tabIndex={0}>
        <div>
          {pages.first && !files.length && <p>This thread has changed no file.</p>}
          {files.length > 0 && <FileList files={files} onOpen={(path) => seek({ path })} />}
          <LeftOutList leftOut={leftOut} />
          <Diffs {...{ pages, files, sought }} />
        </div>
      </section>
      <div class="controls wide">
        {!visit.ending && (
          <NextStep {...{ visit, thread }} changed={isStale ? undefined : pages.first?.files} />
        )}
      </div>
    </>
  );
}
