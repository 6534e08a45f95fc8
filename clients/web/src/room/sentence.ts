// One of our sentences, in parts, so that the page can set a name or an address apart.

export interface Person {
  /** The part that its owner did not choose. */
  id: string;
  name: string;
}

/** `exact` is text of which the reader must see every character. */
export type Part = string | Person | { exact: string } | { strong: string };
export type Sentence = Part[];

export function say(words: TemplateStringsArray, ...values: (Part | Sentence)[]): Sentence {
  return words.flatMap((each, place) => [each, values[place] ?? []].flat());
}

/** As the terminal prints it. */
export function textOf(sentence: Sentence): string {
  const text = (part: Part) => {
    if (typeof part === "string") return part;
    if ("strong" in part) return part.strong;
    return "exact" in part ? part.exact : `[${part.id}] ${part.name}`;
  };
  return sentence.map(text).join("");
}

export function counted(count: number, thing: string): string {
  return `${count.toLocaleString("en")} ${thing}${count === 1 ? "" : "s"}`;
}
