// The room's operations, with the names and size budgets that proto/ gives them.

import {
  create,
  type DescMessage,
  type DescMethod,
  getOption,
  type MessageInitShape,
  toBinary,
} from "@bufbuild/protobuf";
import { RoomError } from "../errors";
import { operation } from "../gen/options_pb";
import { RoomService } from "../gen/room_pb";
import type { Call } from "./connection";

const DEFAULT_BYTES = 4096;

export const ops = RoomService.method;

export function nameOf(method: DescMethod): string {
  return getOption(method, operation).name;
}

/** How long the host may work on it, if that is longer than usual. Otherwise 0. */
export function workingMs(method: DescMethod): number {
  return getOption(method, operation).timeoutSeconds * 1000;
}

export function encodeCall<I extends DescMessage>(
  method: DescMethod & { input: I },
  fields: MessageInitShape<I>,
): Call {
  const { name, maxRequestBytes } = getOption(method, operation);
  const input = toBinary<I>(method.input, create<I>(method.input, fields));
  // The host would hang up on a far larger one, and each retry would meet the same end.
  if (input.length > (maxRequestBytes || DEFAULT_BYTES)) {
    throw new RoomError("That is too long to send. Shorten it.", "too_large");
  }
  return { op: name, input };
}
