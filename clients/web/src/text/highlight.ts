// Code as HTML, coloured if its language is one of the common ones.

import hljs from "highlight.js/lib/core";
import * as LANGUAGES from "./languages";

const MAX_CHARACTERS = 10_000;
// Some grammars take time in the square of the length of a line, or of a run of blank ones.
const MAX_RUN = 400;

for (const [name, grammar] of Object.entries(LANGUAGES)) hljs.registerLanguage(name, grammar);

/** Nothing if it is to stay plain. */
export function highlighted(code: string, language: string): string | undefined {
  if (code.length > MAX_CHARACTERS || !hljs.getLanguage(language)) return undefined;
  const runs = [...code.split("\n"), ...code.split(/\S+/)];
  if (runs.some((run) => run.length > MAX_RUN)) return undefined;
  return hljs.highlight(code, { language, ignoreIllegals: true }).value;
}
