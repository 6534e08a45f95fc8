// What every card has: a heading, a countdown, a body that is read to its end, and the answers.

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { countdown } from "../../text/figures";
import { useAction, useNow } from "../hooks";
import { Problem } from "../Text";
import { AnswerButton } from "./AnswerButton";

// On a small page, an open card would leave someone who only watches no conversation.
const small = matchMedia("(max-width: 40rem), (max-height: 40rem)");

export interface Reply {
  label: string;
  /** A yes is offered only once the end of the card has been in view. */
  yes?: boolean;
  send(): Promise<unknown>;
}

export interface Framing {
  heading: string;
  expiresAt: number;
  /** False for someone who only watches. */
  answers: boolean;
}

interface Props extends Framing {
  red?: boolean;
  replies: Reply[];
  /** What goes with an answer. */
  fields?: ComponentChildren;
  children: ComponentChildren;
}

export function CardFrame({ heading, expiresAt, answers, red, replies, fields, children }: Props) {
  const body = useRef<HTMLDivElement>(null);
  const [read, setRead] = useState(false);
  const [folded, setFolded] = useState(!answers && small.matches);
  const { run, busy, problem } = useAction();
  useLayoutEffect(() => {
    const box = body.current;
    if (!box) return;
    const look = () => {
      if (box.scrollHeight - box.scrollTop - box.clientHeight < 12) setRead(true);
    };
    const sizes = new ResizeObserver(look);
    sizes.observe(box);
    box.onscroll = look;
    look();
    return () => sizes.disconnect();
  }, []);
  const readOn = () => body.current?.scrollBy({ top: body.current.clientHeight * 0.85 });
  const offered = replies.filter((reply) => read || !reply.yes);
  return (
    <section class={`card ${red ? "red" : ""} ${answers ? "" : "watched"}`} aria-label="Card">
      <div class="card-head">
        <h2>{heading}</h2>
        <Countdown until={expiresAt} />
        {!answers && (
          <button
            type="button"
            class="link"
            aria-expanded={!folded}
            onClick={() => setFolded(!folded)}
          >
            {folded ? "Show" : "Hide"}
          </button>
        )}
      </div>
      <div class="card-body" ref={body} tabIndex={0} hidden={folded}>
        {children}
      </div>
      {answers && (
        <div class="card-foot">
          {fields}
          <Problem text={problem} />
          <div class="answers">
            {offered.map(({ label, yes, send }, index) => (
              <AnswerButton
                key={label}
                class={yes && index === offered.length - 1 ? "primary" : ""}
                disabled={busy}
                onAnswer={() => run(send)}
              >
                {label}
              </AnswerButton>
            ))}
            {offered.length < replies.length && (
              <button type="button" onClick={readOn}>
                Read on
              </button>
            )}
          </div>
        </div>
      )}
    </section>
  );
}

function Countdown({ until }: { until: number }) {
  return (
    <span role="timer" aria-label="Time left" title="Unanswered, it lapses as a refusal.">
      {countdown(until - useNow())}
    </span>
  );
}
