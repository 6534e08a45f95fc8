import assert from "node:assert/strict";
import { test } from "node:test";
import saved from "../../../tests/formats/stored/web-seat-1/seat.json";
import { loadSeat } from "../src/client/seats";

test("a seat that was saved in the first format opens whole", () => {
  const stored = new Map([["moothall.seat.room", JSON.stringify(saved)]]);
  const value = { getItem: (name: string) => stored.get(name) };
  Object.defineProperty(globalThis, "localStorage", { value });
  const seat = { key: "01".repeat(32), name: "gus", invite: "02".repeat(32), stage: "seated" };
  assert.deepEqual(loadSeat("room"), seat);
});
