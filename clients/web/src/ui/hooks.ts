import { useEffect, useState } from "preact/hooks";
import { recall, remember } from "../client/storage";
import { asRoomError, type RoomError } from "../errors";

/** The time, with a redraw each second. */
export function useNow(): number {
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => tick(Date.now()), 1000);
    return () => clearInterval(timer);
  }, []);
  return Date.now();
}

/** Text that outlasts its field and a reload, until it is emptied. */
export function useUnsent(name: string): [string, (text: string) => void] {
  const slot = `unsent.${location.pathname}.${name}`;
  const [text, setText] = useState(() => recall(slot, "sessionStorage") ?? "");
  const keep = (typed: string) => {
    remember(slot, typed, "sessionStorage");
    setText(typed);
  };
  return [text, keep];
}

/** `run` says whether its call worked, and `problem` why the last one failed. */
export function useAction() {
  const [open, setOpen] = useState(0);
  const [error, setError] = useState<RoomError>();
  async function run(call: () => Promise<unknown>): Promise<boolean> {
    setError(undefined);
    setOpen((count) => count + 1);
    try {
      await call();
      return true;
    } catch (thrown) {
      setError(asRoomError(thrown));
      return false;
    } finally {
      setOpen((count) => count - 1);
    }
  }
  return { busy: open > 0, problem: error?.message ?? "", error, run };
}
