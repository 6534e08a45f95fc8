import { render } from "preact";
import { Visit } from "./client/visit";
import { App } from "./ui/App";
import { applyTheme } from "./ui/theme";

const root = document.getElementById("app") as HTMLElement;
let due = false;

/** Once a frame, however many events it brings. A hidden tab has no frames, but has a title. */
function redraw(): void {
  if (due) return;
  due = true;
  const draw = () => {
    due = false;
    cancelAnimationFrame(frame);
    clearTimeout(timer);
    render(<App visit={visit} />, root);
  };
  const frame = requestAnimationFrame(draw);
  const timer = setTimeout(draw, 250);
}

const visit = new Visit(redraw);
applyTheme();
visit.open(location.href.replace(location.search, ""));

// Another link to the same room differs only in its fragment, which alone loads nothing.
addEventListener("hashchange", () => location.reload());
addEventListener("online", () => visit.checkConnection());
document.addEventListener("visibilitychange", () => document.hidden || visit.checkConnection());
