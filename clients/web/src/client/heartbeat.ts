const HEARTBEAT_MS = 10_000;
const PROBE_MS = 4_000;
const MISSED = 3;

/** Heartbeats, which notice a connection that is open but dead, and keep proxies from closing it. */
export class Heartbeat {
  private missed = 0;
  private timer?: ReturnType<typeof setTimeout>;

  constructor(
    private readonly beat: () => void,
    private readonly silent: () => void,
  ) {}

  /**
   * Also for each answer to a beat. In a hidden tab, a timer that timers keep setting fires once a
   * minute, which the relay takes for silence. One set on a message is on time.
   */
  start(): void {
    this.wait(HEARTBEAT_MS);
  }

  heard(): void {
    this.missed = 0;
  }

  /** After a sleep or a change of network, find out quickly whether the connection still works. */
  probe(): void {
    this.missed = MISSED;
    this.beat();
    this.wait(PROBE_MS);
  }

  stop(): void {
    clearTimeout(this.timer);
  }

  private wait(ms: number): void {
    this.stop();
    this.timer = setTimeout(() => {
      if (this.missed++ >= MISSED) return this.silent();
      this.beat();
      this.start();
    }, ms);
  }
}
