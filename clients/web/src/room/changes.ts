// The sentences about what a run changed, and about undoing it.

import { type ChangedFile, ChangeKind, type RunChanged, type Unrestorable } from "../gen/undo_pb";
import { counted } from "./sentence";

const NAMED = 5;
export const KINDS: Partial<Record<ChangeKind, string>> = {
  [ChangeKind.CREATED]: "created",
  [ChangeKind.DELETED]: "deleted",
  [ChangeKind.RENAMED]: "renamed",
};

export function summary(changed: RunChanged): string {
  const { runId, files, fileCount, problem } = changed;
  const lost = unrestorable(changed.unrestorable);
  if (problem) return `${runId} cannot be undone, and has no diff. ${problem}`;
  if (!fileCount) return `${runId} changed only what no snapshot holds.${lost}`;
  const names = some(files.map(described), fileCount);
  return `${runId} changed ${counted(fileCount, "file")}: ${names}.${doubt(changed)}${lost}`;
}

/** It starts with a space, or is empty. */
export function doubt({ doubt: why }: RunChanged): string {
  return why && ` ${why} Some of this may not be the run's, so it cannot be undone.`;
}

/** It starts with a space, or is empty. */
export function unrestorable(paths: Unrestorable[], most = NAMED): string {
  const names = paths.map(({ path, reason }) => `${path} (${reason})`);
  return names.length ? ` Undo cannot restore ${some(names, names.length, most)}.` : "";
}

export function described({ path, kind, oldPath }: ChangedFile): string {
  return `${path} (${KINDS[kind] ?? "modified"}${oldPath && ` from ${oldPath}`})`;
}

export function some(names: string[], count: number, most = NAMED): string {
  const named = names.slice(0, most);
  const more = count - named.length;
  return named.join(", ") + (more > 0 ? ` and ${more.toLocaleString("en")} more` : "");
}
