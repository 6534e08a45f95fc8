// The model's Markdown as elements. It can hold no HTML, no image and nothing that takes input.

import DOMPurify from "dompurify";
import MarkdownIt, { type Env, type Token } from "markdown-it";
import { highlighted } from "./highlight";
import { visible } from "./visible";

const ALLOWED = {
  ALLOWED_TAGS: [
    ...["p", "br", "hr", "em", "strong", "s", "a", "code", "pre", "span", "blockquote"],
    ...["h1", "h2", "h3", "h4", "h5", "h6", "ul", "ol", "li"],
    ...["table", "thead", "tbody", "tr", "th", "td"],
  ],
  ALLOWED_ATTR: ["href", "class", "start"],
  ALLOW_DATA_ATTR: false,
  ALLOW_ARIA_ATTR: false,
};

const MAX_CHARACTERS = 150_000;
const MAX_TOKENS = 20_000;
const COLOURING_MS = 500;
let colourUntil = 0;

const markdown = new MarkdownIt({ html: false, linkify: true }).disable("image");
// Otherwise a file name such as main.py would become a link.
markdown.linkify.set({ fuzzyLink: false, fuzzyEmail: false });
markdown.validateLink = (url) => /^(https?:\/\/|mailto:)/i.test(url);
// The default rule would make a class of the model's choosing out of the language's name.
markdown.renderer.rules.fence = (tokens, index) => {
  const { content = "", info = "" } = tokens[index] ?? {};
  const language = info.trim().split(/\s/)[0] ?? "";
  const html = performance.now() < colourUntil ? highlighted(content, language) : undefined;
  return `<pre><code>${html ?? markdown.utils.escapeHtml(content)}</code></pre>`;
};
// The content security policy allows no style attribute.
markdown.core.ruler.push("alignment", ({ tokens }) => {
  for (const token of tokens) {
    const style = token.attrGet("style");
    if (style) token.attrs = [["class", String(style).replace("text-align:", "align-")]];
  }
});

// A few kilobytes can stand for a table of any size, so the parse itself has to stop.
markdown.block.ruler.before("table", "limit", (state, _line, end) => {
  if (state.tokens.length <= MAX_TOKENS) return false;
  state.line = end;
  return true;
});

/** An address counts by its length, since a reference can repeat it. */
function weight(tokens: Token[]): number {
  const of = (token: Token) =>
    1 + (token.attrs?.join().length ?? 0) / 50 + weight(token.children ?? []);
  let sum = 0;
  for (const token of tokens) {
    sum += of(token);
    if (sum > MAX_TOKENS) break;
  }
  return sum;
}

/**
 * Draws `text` in `target`, where `drawn` is what the last call returned. The blocks that have not
 * changed are left alone, so a long reply streams cheaply and keeps the reader's selection.
 * It returns nothing if drawing would freeze the page.
 */
export function drawMarkdown(target: Element, text: string, drawn: string[]): string[] | undefined {
  if (text.length > MAX_CHARACTERS) return undefined;
  const source = visible(text);
  const lines = source.split("\n");
  const found: Env = {};
  const tokens = markdown.parse(source, found);
  if (weight(tokens) > MAX_TOKENS) return undefined;
  // A link's definition changes blocks that came before it.
  const defined = JSON.stringify(found.references ?? {});
  const starts = tokens.filter((token) => token.level === 0 && token.nesting >= 0);
  const blocks = starts.map(({ map }) => lines.slice(map?.[0], map?.[1]).join("\n"));
  let kept = 0;
  while (defined === drawn.at(-1) && kept < blocks.length && blocks[kept] === drawn[kept]) kept++;
  while (target.children.length > kept) target.lastElementChild?.remove();
  const first = starts[kept];
  if (first) {
    const rest = tokens.slice(tokens.indexOf(first));
    colourUntil = performance.now() + COLOURING_MS;
    target.append(...elementsOf(markdown.renderer.render(rest, markdown.options, {})).children);
  }
  return [...blocks, defined];
}

function elementsOf(html: string): DocumentFragment {
  const fragment =
    DOMPurify.sanitize(html, { ...ALLOWED, RETURN_DOM_FRAGMENT: true }) ?? new DocumentFragment();
  // An entity or a percent sign in the source can stand for a character that was not there before.
  const texts = document.createTreeWalker(fragment, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) texts.currentNode.nodeValue = visible(texts.currentNode.nodeValue ?? "");
  for (const link of fragment.querySelectorAll("a")) {
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.href });
  }
  for (const wide of fragment.querySelectorAll<HTMLElement>("pre, table")) wide.tabIndex = 0;
  return fragment;
}
