import type { Client } from "../../protocol/client.ts";
import { messageOf } from "../../protocol/failure.ts";
import { safeLine, styled, truncate, widthOf } from "../text/lines.ts";
import { CLEAR, sizeOf, takeTerminal, type Terminal, titleSequence } from "./tty.ts";

/** Ctrl-], also as it arrives once a program has turned on a terminal's extended keys. */
const DETACH_KEY = /\x1d|\x1b\[93;5u|\x1b\[27;5;93~/;
const HINT = "Ctrl-] hands the shell back";
/** A screen switch, a full reset or erasing the scrollback would affect the main screen behind the shell. */
const LEAVES_SCREEN = /\x1b\[\?(?:1049|1047|47)[hl]|\x1b\[3J|\x1bc/g;
const PIPED_SIZE = { cols: 80, rows: 24 };

/**
 * Passes the terminal through to a task's shell until the person hands it back. Resolves with the reason if the
 * engine took the shell away, and otherwise with null.
 */
export async function attachShell(
  client: Client,
  task: string,
  terminal: Terminal = process,
): Promise<string | null> {
  const { stdin, stdout } = terminal;
  const fullScreen = stdin.isTTY && stdout.isTTY;
  const size = (): typeof PIPED_SIZE => (stdin.isTTY ? sizeOf(stdout) : PIPED_SIZE);

  let end: (reason: string | null) => void = () => undefined;
  const ended = new Promise<string | null>((resolve) => (end = resolve));
  const fail = (error: unknown): void => end(messageOf(error));
  const finish = (): void => end(null);
  const restore = stdin.isTTY ? takeTerminal(terminal, finish) : () => stdin.pause();
  if (fullScreen) {
    stdout.write(`${titleSequence(HINT)}Opening the shell of ${safeLine(task)}. `);
    stdout.write("A stopped sandbox takes a while to start.\r\nCtrl-] goes back.");
  }

  const show = fullScreen ? fullScreenWriter(stdout) : (output: string): void => void stdout.write(output);
  const subscriptions = [client.on("terminal", show), client.on("detached", end)];
  const attached = client.request("shell.attach", { task, ...size() });
  // Keys typed ahead wait for the shell, and keep their order.
  const onceAttached = (send: () => Promise<unknown>): Promise<unknown> => attached.then(send).catch(fail);
  let open = false;
  let typed = false;
  let leaving = false;

  function detach(): void {
    if (leaving) return;
    leaving = true;
    const detached = onceAttached(() => client.request("shell.detach", {}));
    if (open || typed || !stdin.isTTY) void detached.then(finish);
    else end(null);
  }

  function onKeys(chunk: string): void {
    if (leaving) return;
    if (!open && stdin.isTTY && chunk === "\x03") return detach();
    const [keys = "", ...after] = chunk.split(DETACH_KEY);
    if (keys) void onceAttached(() => client.request("shell.input", { keys }));
    typed ||= keys !== "";
    if (after.length > 0) detach();
  }

  const onResize = (): void => void onceAttached(() => client.request("shell.resize", size()));
  stdin.setEncoding("utf8").on("data", onKeys).on("end", detach).resume();
  stdout.on("resize", onResize);
  const engineGone = attached.then(async () => {
    open = true;
    await client.closed;
    return "The engine stopped, or is out of reach.";
  });

  try {
    return await Promise.race([engineGone, ended]);
  } finally {
    stdin.off("data", onKeys).off("end", detach);
    stdout.off("resize", onResize);
    for (const unsubscribe of subscriptions) unsubscribe();
    restore();
  }
}

/** The first output is the shell's whole screen. The hint is drawn over its top right corner. */
function fullScreenWriter(stdout: NodeJS.WriteStream): (output: string) => void {
  let first = true;
  return (output) => {
    const confined = output.replace(LEAVES_SCREEN, (code) => (code.endsWith("J") ? "" : CLEAR));
    if (!first) return void stdout.write(confined);
    first = false;
    const { cols } = sizeOf(stdout);
    const hint = styled(truncate(` ${HINT} `, cols), "inverse");
    stdout.write(`${CLEAR}${confined}\x1b7\x1b[1;${cols - widthOf(hint) + 1}H\x1b[0m${hint}\x1b8`);
  };
}
