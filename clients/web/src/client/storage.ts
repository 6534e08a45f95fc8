// What the browser remembers. It may refuse to, as in some private windows.

type Place = "localStorage" | "sessionStorage";

export function recall(name: string, place: Place = "localStorage"): string | undefined {
  try {
    return globalThis[place].getItem(`moothall.${name}`) ?? undefined;
  } catch {
    return undefined;
  }
}

/** An empty value is forgotten. */
export function remember(name: string, value: string, place: Place = "localStorage"): void {
  try {
    if (value) globalThis[place].setItem(`moothall.${name}`, value);
    else globalThis[place].removeItem(`moothall.${name}`);
  } catch {
    // The visit goes on, and a reload starts afresh.
  }
}
