import { EVERYONE, isPrompt, type Message, NEW_THREAD, threadOf } from "../../client/outbox";
import type { RoomView } from "../../room/view";
import { oneLine } from "../../text/visible";

interface Props {
  view: RoomView;
  messages: Message[];
  onSend(message: Message): void;
  /** Absent while something else is being written. */
  onEdit?(message: Message): void;
}

export function Unconfirmed({ view, messages, onSend, onEdit }: Props) {
  if (!messages.length) return null;
  const whom = (to: string) => {
    if (to === NEW_THREAD) return "a new thread";
    if (isPrompt(to)) return threadOf(to) ? `thread ${threadOf(to)}` : "the main thread";
    return to === EVERYONE ? to : view.person(to).name;
  };
  return (
    <ol class="queue unconfirmed" aria-label="Unconfirmed">
      {messages.map((message) => (
        <li key={message.id}>
          <span class="tag">Unconfirmed</span>
          <bdi class="gist">
            {oneLine(`To ${whom(message.to)}: ${message.text.slice(0, 200).replace(/\n+/g, " ")}`)}
          </bdi>
          <button type="button" class="link" onClick={() => onSend(message)}>
            Send again
          </button>
          {onEdit && (
            <button type="button" class="link" onClick={() => onEdit(message)}>
              Edit
            </button>
          )}
        </li>
      ))}
    </ol>
  );
}
