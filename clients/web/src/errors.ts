import { type DescMessage, fromBinary, type MessageShape } from "@bufbuild/protobuf";

/** A failure with a message that says what to do next. `reason` names it for programs. */
export class RoomError extends Error {
  constructor(
    message: string,
    readonly reason = "",
    readonly type = "",
  ) {
    super(message);
  }

  static from(error: { message: string; reason?: string; type: string }): RoomError {
    return new RoomError(error.message, error.reason, error.type);
  }
}

export function tampered(what: string): RoomError {
  return new RoomError(
    `${what}. If this goes on, do not trust the relay or the network.`,
    "tampered",
  );
}

export function asRoomError(error: unknown): RoomError {
  if (error instanceof RoomError) return error;
  console.error(error);
  return new RoomError("Something went wrong in this page. Reload it.", "internal");
}

export function decode<D extends DescMessage>(schema: D, bytes: Uint8Array): MessageShape<D> {
  try {
    return fromBinary(schema, bytes);
  } catch {
    throw tampered("A message cannot be read");
  }
}
