// The model's Markdown as elements. It can hold no HTML, no image and nothing that takes input.

import DOMPurify from "dompurify";
import MarkdownIt from "markdown-it";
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

const markdown = new MarkdownIt({ html: false, linkify: true }).disable("image");
// Otherwise a file name such as main.py would become a link.
markdown.linkify.set({ fuzzyLink: false, fuzzyEmail: false });
markdown.validateLink = (url) => /^(https?:\/\/|mailto:)/i.test(url);
// The default rule would make a class of the model's choosing out of the language's name.
markdown.renderer.rules.fence = (tokens, index) => {
  const { content = "", info = "" } = tokens[index] ?? {};
  const html = highlighted(content, info.trim().split(/\s/)[0] ?? "");
  return `<pre><code>${html ?? markdown.utils.escapeHtml(content)}</code></pre>`;
};
// The content security policy allows no style attribute.
markdown.core.ruler.push("alignment", ({ tokens }) => {
  for (const token of tokens) {
    const style = token.attrGet("style");
    if (style) token.attrs = [["class", String(style).replace("text-align:", "align-")]];
  }
});

/**
 * Draws `text` in `target`, where `drawn` is what the last call returned. The blocks that have not
 * changed are left alone, so a long reply streams cheaply and keeps the reader's selection.
 */
export function drawMarkdown(target: Element, text: string, drawn: string[]): string[] {
  const source = visible(text);
  const lines = source.split("\n");
  const tokens = markdown.parse(source, {});
  const starts = tokens.filter((token) => token.level === 0 && token.nesting >= 0);
  const blocks = starts.map(({ map }) => lines.slice(map?.[0], map?.[1]).join("\n"));
  let kept = 0;
  while (kept < blocks.length && blocks[kept] === drawn[kept]) kept++;
  while (target.children.length > kept) target.lastElementChild?.remove();
  const first = starts[kept];
  if (first) {
    const rest = tokens.slice(tokens.indexOf(first));
    target.append(...elementsOf(markdown.renderer.render(rest, markdown.options, {})).children);
  }
  return blocks;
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
