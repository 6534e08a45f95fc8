// Prompts a room and prints the reply: node ask.js DESCRIPTORS SOCKET PROMPT
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import loader from "@grpc/proto-loader";

const [descriptors, socket, text] = process.argv.slice(2);
const definition = loader.loadFileDescriptorSetFromBuffer(readFileSync(descriptors));
const { RoomService } = grpc.loadPackageDefinition(definition).moothall.v1;
const room = new RoomService(`unix:${resolve(socket)}`, grpc.credentials.createInsecure());

// The token is renewed in its file, so each call reads it afresh.
function authorization() {
  const metadata = new grpc.Metadata();
  metadata.set("authorization", `Bearer ${readFileSync(`${socket}.token`, "ascii")}`);
  return metadata;
}

const { run_id } = await promisify(room.SubmitPrompt).call(room, { text }, authorization());

// A watch starts with the history, so nothing is missed between the two calls.
const watch = room.WatchRoom({}, authorization());
watching: for await (const { events } of watch) {
  for (const { message_finished: message, run_finished: finished } of events) {
    // A model's text can hold terminal escapes. As JSON, it cannot act on yours.
    if (message?.run_id === run_id && message.text) console.log(JSON.stringify(message.text));
    if (finished?.run_id === run_id) break watching;
  }
}
watch.on("error", () => {}).cancel();
room.close();
