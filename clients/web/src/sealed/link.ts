// The link that a host sends: RELAY/r/ROOM#CODE.

import { RoomError } from "../errors";

export interface Link {
  relay: string;
  room: string;
  code: string;
}

const NAME = /^[a-z2-7]{26}$/i;
// What mail and chat programs put around a link. An address bar percent-encodes some of it.
const WRAPPING = /^[\s<>()[\]"'`.,;!?]+|(?:[\s<>()[\]"'`.,;!?]|%(?:20|22|3C|3E|60))+$/gi;

export function parseLink(text: string): Link {
  const [address = "", ...fragment] = text.replace(WRAPPING, "").split("#");
  const code = fragment.join("#");
  const [, relay, room] = address.replace(/\/+$/, "").match(/^(.*)\/r\/(.*)$/) ?? [];
  if (relay === undefined || room === undefined) {
    throw damaged("This is not a Moothall link, which looks like https://RELAY/r/ROOM#CODE");
  }
  if (!NAME.test(room)) throw damaged("The link's room id is cut short or altered");
  if (!code) throw damaged("The link has lost its invite code, the part after #");
  if (!NAME.test(code)) {
    throw damaged("The link's invite code, the part after #, is cut short or altered");
  }
  if (!/^https?:\/\/[^\s?/][^\s?]*$/i.test(relay)) {
    throw damaged("The link's start is not a relay's address");
  }
  return {
    relay: relay.replace(/^https?/i, (scheme) => scheme.toLowerCase()).replace(/\/+$/, ""),
    room: room.toLowerCase(),
    code: code.toLowerCase(),
  };
}

function damaged(problem: string): RoomError {
  return new RoomError(`${problem}. Ask the host for the whole link.`, "bad_link");
}
