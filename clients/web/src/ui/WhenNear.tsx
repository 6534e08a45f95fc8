// Keeps long lists cheap: a part is an empty box until the reader scrolls near it.

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

const LINE_EM = 1.55;

interface Props {
  /** About how tall it will be. */
  lines: number;
  eager: boolean;
  children: ComponentChildren;
}

export function WhenNear({ lines, eager, children }: Props) {
  const box = useRef<HTMLDivElement>(null);
  const [seen, setSeen] = useState(false);
  useLayoutEffect(() => {
    if (!box.current) return void setSeen(true);
    const reach = { root: box.current.closest(".sheet"), rootMargin: "600px 0px" };
    const sighted = (all: IntersectionObserverEntry[]) =>
      setSeen(all.some((x) => x.isIntersecting));
    const sightings = new IntersectionObserver(sighted, reach);
    sightings.observe(box.current);
    return () => sightings.disconnect();
  }, [eager, seen]);
  if (eager || seen) return <>{children}</>;
  return <div ref={box} class="undrawn" style={{ height: `${lines * LINE_EM}em` }} />;
}

export function batches<T>(items: T[], size: number): T[][] {
  const count = Math.ceil(items.length / size);
  return Array.from({ length: count }, (_, n) => items.slice(n * size, (n + 1) * size));
}
