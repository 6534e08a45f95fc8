import type { Event } from "../gen/events_pb";

/**
 * A reader's place in a room's events. It lets each stored event through once.
 *
 * A relay can hold back a private event while it passes later batches, and that shows only at the
 * next Noise message. So a reader resumes from the last point that was confirmed, and skips what
 * it has seen beyond that.
 */
export class Cursor {
  confirmed = 0;
  private readonly beyond = new Set<number>();

  /** Nothing is missing up to `seq`, or up to the last event seen. */
  confirm(seq?: number): void {
    this.confirmed = seq ?? [...this.beyond].reduce((a, b) => Math.max(a, b), this.confirmed);
    for (const each of this.beyond) if (each <= this.confirmed) this.beyond.delete(each);
  }

  admit(events: Event[]): Event[] {
    return events.filter(({ seq }) => {
      if (!seq) return true;
      if (seq <= this.confirmed || this.beyond.has(seq)) return false;
      this.beyond.add(seq);
      return true;
    });
  }
}
