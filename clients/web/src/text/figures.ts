// Numbers as a person reads them.

import type { RoomView } from "../room/view";

export function countdown(ms: number): string {
  const seconds = Math.max(0, Math.ceil(ms / 1000));
  const two = (part: number) => String(Math.floor(part)).padStart(2, "0");
  const hours = Math.floor(seconds / 3600);
  const minutes = hours ? `${hours}:${two((seconds / 60) % 60)}` : Math.floor(seconds / 60);
  return `${minutes}:${two(seconds % 60)}`;
}

export function contextUsed({ context }: RoomView): string {
  return `context ${context?.window ? Math.round((100 * context.tokens) / context.window) : 0}%`;
}

export function costSoFar({ cost }: RoomView): string {
  if (cost.unknown && !cost.usd) return "cost unknown";
  const dollars = cost.usd.toFixed(cost.usd && cost.usd < 0.01 ? 4 : 2);
  return `cost ${cost.unknown ? "over " : ""}$${dollars}`;
}
