import { useEffect, useState } from "preact/hooks";
import { asRoomError } from "../errors";

/** The time, with a redraw each second. */
export function useNow(): number {
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => tick(Date.now()), 1000);
    return () => clearInterval(timer);
  }, []);
  return Date.now();
}

/** `run` says whether its call worked, and `problem` why the last one failed. */
export function useAction() {
  const [open, setOpen] = useState(0);
  const [problem, setProblem] = useState("");
  async function run(call: () => Promise<unknown>): Promise<boolean> {
    setProblem("");
    setOpen((count) => count + 1);
    try {
      await call();
      return true;
    } catch (error) {
      setProblem(asRoomError(error).message);
      return false;
    } finally {
      setOpen((count) => count - 1);
    }
  }
  return { busy: open > 0, problem, run };
}
