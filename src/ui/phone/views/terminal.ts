import { styledRow } from "../ansi.ts";
import { fill, h, refill } from "../dom.ts";
import { loader } from "../load.ts";
import { store, type View } from "../store.ts";

const ROWS = 200;
const RULER_LENGTH = 100;
const FOLLOW_PX = 40;

/** The agent's terminal, wrapped to the screen by the engine. Nothing typed here could reach it. */
export function terminalView(task: string): View {
  const ruler = h("span", { className: "ruler", ariaHidden: "true" }, "0".repeat(RULER_LENGTH));
  const screen = h("div", { role: "log", ariaLabel: "Terminal", ariaLive: "off" });
  const note = h("p", "note");
  const element = h("div", "scroll terminal", ruler, screen, note);
  let drawn: unknown;

  const columns = (): number =>
    Math.max(20, Math.floor((screen.clientWidth * RULER_LENGTH) / (ruler.offsetWidth || Infinity)));
  const watch = loader(async (client) => {
    if (element.isConnected)
      await client.request("panes.watch", { panes: [{ task, cols: columns(), rows: ROWS }] });
  });
  const resizing = new ResizeObserver(() => watch(store.getState().client, columns()));
  resizing.observe(screen);

  return {
    element,
    update({ client, frame }) {
      watch(client, columns());
      if (frame?.task !== task || frame === drawn) return;
      drawn = frame;
      const follows = element.scrollHeight - element.scrollTop - element.clientHeight < FOLLOW_PX;
      refill(screen, ...(frame.screen ?? []).map(styledRow));
      const quiet = frame.screen ? "Read only." : "The task has no sandbox now. Activity shows what it ran.";
      fill(note, frame.progress ?? (frame.waiting ? "A program waits for input." : frame.text || quiet));
      if (follows) element.scrollTop = element.scrollHeight;
    },
    close() {
      resizing.disconnect();
      // It can only fail with the connection, which ends the watching too.
      store
        .getState()
        .client?.request("panes.watch", { panes: [] })
        .catch(() => undefined);
    },
  };
}
