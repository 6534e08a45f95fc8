// A button that cannot take a tap that was meant for whatever stood there before.

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

const SETTLE_MS = 700;
const LOOK_MS = 100;

interface Props {
  class?: string;
  disabled: boolean;
  onAnswer(): void;
  children: ComponentChildren;
}

/** It works once it has stood still in view for a moment, and only for a press that began then. */
export function AnswerButton({ class: kind, disabled, onAnswer, children }: Props) {
  const button = useRef<HTMLButtonElement>(null);
  const stand = useRef({ place: "", since: 0, pressed: false }).current;
  const [settled, setSettled] = useState(false);

  function look(): boolean {
    const box = button.current?.getBoundingClientRect();
    const place = box && !document.hidden ? `${Math.round(box.x)} ${Math.round(box.y)}` : "";
    if (!place || place !== stand.place) Object.assign(stand, { place, since: performance.now() });
    const still = performance.now() - stand.since >= SETTLE_MS;
    setSettled(still);
    return still;
  }

  useLayoutEffect(() => {
    look();
    const timer = setInterval(look, LOOK_MS);
    document.addEventListener("visibilitychange", look);
    return () => {
      clearInterval(timer);
      document.removeEventListener("visibilitychange", look);
    };
  }, []);

  function onClick(event: MouseEvent): void {
    // A keyboard or a screen reader clicks with no press.
    const meant = event.detail === 0 ? look() : stand.pressed;
    stand.pressed = false;
    if (meant && !disabled) onAnswer();
  }

  return (
    <button
      type="button"
      ref={button}
      class={kind}
      aria-disabled={disabled || !settled}
      onPointerDown={() => {
        stand.pressed = look();
      }}
      onClick={onClick}
    >
      {children}
    </button>
  );
}
