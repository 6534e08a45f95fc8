// Makes other people's text safe to read: whatever could act or hide is spelled out, as <U+001B>.

// Controls, format marks such as the bidi ones, line separators, and what has no agreed glyph.
const ACTING = String.raw`\p{C}\p{Zl}\p{Zp}`;
// Scripts and emoji need the two joiners in prose. On a card, nothing may be unseen.
const IN_PROSE = new RegExp(String.raw`(?![\t\n\u200c\u200d])[${ACTING}]`, "gu");
const BLANK = String.raw`\p{Zs}\p{Default_Ignorable_Code_Point}\u2800`;
// After a backslash, a space at the end of a line changes what a shell does with the next.
const TRAILING = String.raw`(?<=[^ \t\n])[ \t]+(?=\n|$)`;
const ON_A_CARD = new RegExp(String.raw`(?![ \t\n])[${ACTING}${BLANK}]|${TRAILING}`, "gu");

export interface Piece {
  text: string;
  spelled: boolean;
}

function spell(found: string): string {
  const hex = (each: string) => (each.codePointAt(0) ?? 0).toString(16).toUpperCase();
  return Array.from(found, (each) => `<U+${hex(each).padStart(4, "0")}>`).join("");
}

/** Prose. Its line breaks stay. */
export function visible(text: string): string {
  return text.replace(IN_PROSE, spell);
}

/** A name or the like, which must not start a line of its own. */
export function oneLine(text: string): string {
  return visible(text).replaceAll("\n", spell);
}

/** What the host is asked to allow. Whatever could pass for a space is spelled out too. */
export function exactPieces(text: string, { lines = true } = {}): Piece[] {
  const pieces: Piece[] = [];
  const add = (part: string, spelled: boolean) => {
    const last = pieces.at(-1);
    if (last?.spelled === spelled) last.text += part;
    else if (part) pieces.push({ text: part, spelled });
  };
  let end = 0;
  const hidden = lines ? ON_A_CARD : new RegExp(`${ON_A_CARD.source}|\n`, "gu");
  for (const { 0: found, index } of text.matchAll(hidden)) {
    add(text.slice(end, index), false);
    add(spell(found), true);
    end = index + found.length;
  }
  add(text.slice(end), false);
  return pieces;
}
