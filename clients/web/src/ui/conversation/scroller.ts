// Keeps a long list cheap. It is cut into chunks, and one that is far from view is an empty box of
// the height that it last had. The list follows its end until the reader scrolls away.

const NEAR_PX = 1200;
const AT_END_PX = 32;

/** Keeps the reader's place in the conversation, and knows which chunks are near it. */
export class Scroller {
  following = true;
  /** The chunks to draw. */
  readonly near = new Set<number>();
  readonly heights = new Map<number, number>();
  private readonly watched = new WeakSet<Element>();
  private readonly sightings: IntersectionObserver;
  private readonly sizes: ResizeObserver;
  private lastTop = 0;
  private shown = true;

  /** Each child of `list` that has a `data-chunk` number is a chunk. */
  constructor(
    private readonly frame: HTMLElement,
    private readonly list: HTMLElement,
    private readonly changed: () => void,
  ) {
    const reach = { root: frame, rootMargin: `${NEAR_PX}px 0px` };
    this.sightings = new IntersectionObserver((seen) => this.sighted(seen), reach);
    this.sizes = new ResizeObserver((resized) => this.resized(resized));
    this.sizes.observe(frame);
    this.sizes.observe(list);
    frame.onscroll = () => this.scrolled();
  }

  /** Call it after each redraw. Chunks are only ever added at the end. */
  watch(): void {
    let chunk = this.list.lastElementChild;
    for (; chunk && !this.watched.has(chunk); chunk = chunk.previousElementSibling) {
      this.watched.add(chunk);
      this.sightings.observe(chunk);
      this.sizes.observe(chunk);
    }
  }

  /** Stop following, unless the end is still in view after the next change of size. */
  hold(): void {
    this.following = false;
  }

  jump(to: "start" | "end"): void {
    this.follow(to === "end" || this.frame.scrollHeight <= this.frame.clientHeight);
    this.frame.scrollTop = to === "end" ? this.frame.scrollHeight : 0;
    this.lastTop = this.frame.scrollTop;
  }

  stop(): void {
    this.sightings.disconnect();
    this.sizes.disconnect();
  }

  private follow(following: boolean): void {
    this.following = following;
    if (following !== this.shown) this.changed();
    this.shown = following;
  }

  private get atEnd(): boolean {
    return this.frame.scrollHeight - this.frame.scrollTop - this.frame.clientHeight < AT_END_PX;
  }

  private scrolled(): void {
    if (this.atEnd) this.follow(true);
    else if (this.frame.scrollTop < this.lastTop) this.follow(false);
    this.lastTop = this.frame.scrollTop;
  }

  private sighted(seen: IntersectionObserverEntry[]): void {
    for (const { target, isIntersecting } of seen) {
      // Emptying the chunk that has the focus would throw a keyboard back to the top of the page.
      if (isIntersecting) this.near.add(numberOf(target));
      else if (!target.contains(document.activeElement)) this.near.delete(numberOf(target));
    }
    this.changed();
  }

  private resized(resized: ResizeObserverEntry[]): void {
    // Where the browser does not hold the view still as things above it change size, we do.
    const anchors = getComputedStyle(this.frame).overflowAnchor === "auto";
    const chunks = resized.filter(({ target }) => this.watched.has(target));
    chunks.sort((a, b) => numberOf(a.target) - numberOf(b.target));
    for (const { target, contentRect } of chunks) {
      const before = this.heights.get(numberOf(target));
      this.heights.set(numberOf(target), contentRect.height);
      if (anchors || this.following || before === undefined) continue;
      if ((target as HTMLElement).offsetTop + before <= this.frame.scrollTop) {
        this.frame.scrollTop += contentRect.height - before;
      }
    }
    if (this.following) this.jump("end");
    else this.follow(this.atEnd);
  }
}

function numberOf(chunk: Element): number {
  return Number((chunk as HTMLElement).dataset.chunk);
}
