import assert from "node:assert/strict";
import { test } from "node:test";
import { create } from "@bufbuild/protobuf";
import { Cursor } from "../src/client/cursor";
import { backoff, Guest, type Listener } from "../src/client/guest";
import { Heartbeat } from "../src/client/heartbeat";
import { encodeCall, ops } from "../src/client/operations";
import { EventSchema } from "../src/gen/events_pb";
import type { Link } from "../src/sealed/link";

test("a private event that the relay held back is taken later, and nothing twice", () => {
  const cursor = new Cursor();
  const admit = (...seqs: number[]) =>
    cursor.admit(seqs.map((seq) => create(EventSchema, { seq }))).map(({ seq }) => seq);
  assert.deepEqual(admit(1, 2), [1, 2]);
  cursor.confirm();
  assert.deepEqual(admit(4, 0), [4, 0]);
  assert.equal(cursor.confirmed, 2);
  assert.deepEqual(admit(2, 3, 4, 5, 0), [3, 5, 0]);
});

test("a connection is silent after three beats with no answer, or soon after a probe", (context) => {
  context.mock.timers.enable({ apis: ["setTimeout"] });
  const heard: string[] = [];
  const heartbeat = new Heartbeat(
    () => heard.push("beat"),
    () => heard.push("silent"),
  );
  const during = (seconds: number) => {
    for (let second = 0; second < seconds; second++) context.mock.timers.tick(1000);
    return heard.splice(0);
  };
  heartbeat.start();
  assert.deepEqual(during(20), ["beat", "beat"]);
  heartbeat.heard();
  assert.deepEqual(during(60), ["beat", "beat", "beat", "silent"]);
  heartbeat.probe();
  assert.deepEqual(during(5), ["beat", "silent"]);
});

test("the back-off grows to five seconds, with jitter", () => {
  const late = Array.from({ length: 50 }, () => backoff(5000));
  assert.ok(backoff(0) <= 200 && late.every((ms) => ms >= 2500 && ms <= 5000));
  assert.ok(new Set(late).size > 1);
});

test("a call has the name and the size budget that proto/ gives it", () => {
  const text = "x".repeat(40_000);
  assert.equal(encodeCall(ops.submitPrompt, { text }).op, "prompt.submit");
  assert.throws(() => encodeCall(ops.postChat, { text }), { reason: "too_large" });
});

test("a call is given up after 20 seconds, plus the time that the host may work on it", async (context) => {
  context.mock.timers.enable({ apis: ["setTimeout"] });
  const guest = new Guest({} as Link, new Uint8Array(), undefined, {} as Listener);
  const late: string[] = [];
  guest.call(ops.postChat, { text: "hi" }).catch(() => late.push("chat"));
  guest.call(ops.proposeThread, { threadId: "t1" }).catch(() => late.push("propose"));
  const after = async (seconds: number) => {
    context.mock.timers.tick(seconds * 1000);
    await new Promise(setImmediate);
    return late;
  };
  assert.deepEqual(await after(20), ["chat"]);
  assert.deepEqual(await after(31 * 60), ["chat"]);
  assert.deepEqual(await after(60), ["chat", "propose"]);
});
