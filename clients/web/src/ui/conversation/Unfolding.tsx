import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { oneLine } from "../../text/visible";
import { Icon } from "../Icon";

export interface Place {
  place: number;
  /** The places of the entries that the reader has unfolded. It outlasts their elements. */
  unfolded: Set<number>;
}

interface Props extends Place {
  name: string;
  subject: string;
  state: ComponentChildren;
  /** What goes under the line. */
  below(open: boolean): ComponentChildren;
}

/** One line, which unfolds to its details. */
export function Unfolding({ place, unfolded, name, subject, state, below }: Props) {
  const [open, setOpen] = useState(unfolded.has(place));
  const pressed = useRef<HTMLElement | null>(null);
  // The last line of the conversation would unfold out of sight.
  useLayoutEffect(() => {
    if (open) pressed.current?.parentElement?.scrollIntoView({ block: "nearest" });
  }, [open]);
  const toggle = ({ currentTarget }: { currentTarget: HTMLElement }) => {
    pressed.current = currentTarget;
    if (!unfolded.delete(place)) unfolded.add(place);
    setOpen(!open);
  };
  return (
    <>
      <button type="button" class="tool-line" aria-expanded={open} onClick={toggle}>
        <Icon name="fold" />
        <span class="tool-name">{oneLine(name)}</span>{" "}
        <span class="subject">{oneLine(subject)}</span> {state}
      </button>
      {below(open)}
    </>
  );
}
