// A diff that the host gives in pages, fetched as far as the reader has come.

import { useLayoutEffect, useMemo, useReducer } from "preact/hooks";
import { asRoomError } from "../../errors";
import type { Patch } from "../../gen/thread_pb";

export interface Page {
  patches: Patch[];
  more: boolean;
}

/** The pages so far, joined into one diff for each file. */
export class Pages<P extends Page = Page> {
  /** By path, in the order that they came. */
  readonly diffs = new Map<string, string>();
  first?: P;
  more = true;
  problem = "";
  count = 0;
  private loading?: Promise<void>;

  constructor(
    private readonly fetch: (page: number) => Promise<P>,
    private readonly changed: () => void,
  ) {}

  next(): Promise<void> {
    if (this.more) this.loading ??= this.load();
    return this.loading ?? Promise.resolve();
  }

  /** Until that file's diff has begun, or there is no more to be had. */
  async reach(path: string): Promise<void> {
    while (this.more && !this.diffs.has(path)) {
      await this.next();
      if (this.problem) return;
    }
  }

  private async load(): Promise<void> {
    try {
      const page = await this.fetch(this.count);
      for (const { path, diff } of page.patches) {
        this.diffs.set(path, (this.diffs.get(path) ?? "") + diff);
      }
      this.first ??= page;
      this.more = page.more;
      this.count += 1;
      this.problem = "";
    } catch (error) {
      this.problem = asRoomError(error).message;
    }
    this.loading = undefined;
    this.changed();
  }
}

/** It starts again from the first page whenever `version` changes. */
export function usePages<P extends Page>(fetch: (page: number) => Promise<P>, version: unknown) {
  const [, redraw] = useReducer<number, void>((count) => count + 1, 0);
  const pages = useMemo(() => new Pages(fetch, redraw), [version]);
  useLayoutEffect(() => void pages.next(), [pages]);
  return pages;
}
