// Dollars and tokens, in the words that the terminal uses.

import type { Cap, Spending } from "../gen/budget_pb";

export function dollars(usd: number): string {
  const digits = usd && usd < 0.01 ? 4 : 2;
  const places = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return `$${usd.toLocaleString("en", places)}`;
}

/** Empty if there is none. */
export function capOf(cap?: Cap): string {
  const parts = [];
  if (cap?.usd !== undefined) parts.push(dollars(cap.usd));
  if (cap?.tokens !== undefined) parts.push(`${cap.tokens.toLocaleString("en")} tokens`);
  return parts.join(" or ");
}

export function spendingOf(spent?: Spending): string {
  if (!spent?.tokens) return "nothing";
  const { tokens, usd, cachedTokens, estimatedTokens, unpricedTokens } = spent;
  const kinds = {
    cached: cachedTokens,
    estimated: estimatedTokens,
    "with no known price": unpricedTokens,
  };
  const notes = Object.entries(kinds)
    .filter(([, count]) => count)
    .map(([kind, count]) => `${count === tokens ? "all" : count.toLocaleString("en")} ${kind}`)
    .join(", ");
  const price = unpricedTokens < tokens ? `${dollars(usd)} for ` : "";
  return `${price}${tokens.toLocaleString("en")} tokens${notes && ` (${notes})`}`;
}
