// Comments on a proposal, one of its files or one line.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Comment } from "../../room/thread";
import { useAction, useUnsent } from "../hooks";
import { Exact, Name, Plain, Problem } from "../Text";

export interface Commenting {
  proposalId: string;
  comments: Comment[];
  /** Absent for someone who may not comment, and once the proposal is settled. */
  post?(comment: Omit<Comment, "author">): Promise<unknown>;
}

/** All of them, since a line that has one may be on a page that is not yet fetched. */
export function AllComments({ commenting }: { commenting: Commenting }) {
  const [isWriting, setWriting] = useState(false);
  const opener = useRef<HTMLButtonElement>(null);
  const { comments, post } = commenting;
  if (!comments.length && !post) return null;
  const close = () => {
    setWriting(false);
    opener.current?.focus();
  };
  return (
    <section class="comments" aria-label="Comments">
      <div class="part-head">
        <h3>Comments</h3>
        {post && (
          <button type="button" class="link" ref={opener} onClick={() => setWriting(true)}>
            Add a comment
          </button>
        )}
      </div>
      {!comments.length && !isWriting && (
        <p class="hint">Press a line's number to comment on it.</p>
      )}
      {comments.map((comment) => (
        <CommentText comment={comment} withPlace />
      ))}
      {post && isWriting && (
        <CommentForm commenting={commenting} path="" line={0} onClose={close} />
      )}
    </section>
  );
}

export function CommentText({ comment, withPlace }: { comment: Comment; withPlace?: boolean }) {
  const { author, path, line, text } = comment;
  return (
    <div class="comment">
      <div class="byline">
        <Name who={author} />
        {withPlace && path && (
          <code>
            <Exact text={line ? `${path}:${line}` : path} />
          </code>
        )}
      </div>
      <Plain text={text} />
    </div>
  );
}

interface Props {
  commenting: Commenting;
  path: string;
  line: number;
  onClose(): void;
}

export function CommentForm({ commenting, path, line, onClose }: Props) {
  const [text, setText] = useUnsent(`${commenting.proposalId}.${line}.${path}`);
  const [typedLine, setTypedLine] = useState("");
  const field = useRef<HTMLTextAreaElement>(null);
  const { run, busy, problem } = useAction();
  useLayoutEffect(() => {
    field.current?.focus();
    field.current?.form?.scrollIntoView({ block: "nearest" });
  }, []);
  const post = async (event: Event) => {
    event.preventDefault();
    const comment = { path, line: line || Number(typedLine), text };
    if (busy || !(await run(async () => commenting.post?.(comment)))) return;
    setText("");
    onClose();
  };
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key === "Escape") onClose();
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey))
      field.current?.form?.requestSubmit();
  };
  return (
    <form class="comment-form" onSubmit={post}>
      <textarea
        ref={field}
        rows={2}
        dir="auto"
        aria-label="Your comment"
        placeholder="If the proposal is returned, the agent gets this."
        required
        maxLength={4000}
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
        onKeyDown={onKeyDown}
      />
      <Problem text={problem} />
      <div>
        {path && !line && (
          <input
            type="number"
            min={1}
            max={1e9}
            aria-label="Line"
            placeholder="Line"
            value={typedLine}
            onInput={(event) => setTypedLine(event.currentTarget.value)}
          />
        )}
        <button type="button" onClick={onClose}>
          Cancel
        </button>
        <button type="submit" class="primary" aria-disabled={busy}>
          Post
        </button>
      </div>
    </form>
  );
}
