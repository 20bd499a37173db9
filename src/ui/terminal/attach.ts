import type { Client } from "../../protocol/client.ts";
import { messageOf } from "../../protocol/failure.ts";
import { isFinished, type Task } from "../../protocol/state.ts";
import { alignEnds, safeLine, styled } from "../text/lines.ts";
import { inAscii } from "./fallbacks.ts";
import { pressOf } from "./key-names.ts";
import type { Size } from "./layout.ts";
import { ShellScreen } from "./shell-screen.ts";
import { CLEAR, sizeOf, takeTerminal, type Terminal, titleSequence } from "./tty.ts";

/** Ctrl-], and what it may have become once a program has turned on the terminal's extended keys. */
const MAYBE_DETACH = /\x1d|\x1b\[[\d:;]+[u~]/g;
/** A screen switch, a full reset or erasing the scrollback would affect the main screen behind the shell. */
const LEAVES_SCREEN = /\x1b\[\?(?:1049|1047|47)[hl]|\x1b\[3J|\x1bc/g;
const PIPED_SIZE = { cols: 80, rows: 24 };

type Named = Pick<Task, "alias" | "title">;

interface AttachOptions {
  /** A shell of the person's own, beside the agent's. */
  second?: boolean;
  ascii?: boolean;
  /** For a screen reader, which would read a painted screen again whenever it scrolls. */
  plain?: boolean;
}

/**
 * Passes the terminal through to a shell in a task's sandbox, until the person leaves. Resolves with the reason if
 * the engine took the shell away, and otherwise with null.
 */
export async function attachShell(
  client: Client,
  task: Named,
  options: AttachOptions,
  terminal: Terminal = process,
): Promise<string | null> {
  const { stdin, stdout } = terminal;
  const { second = false } = options;
  const fullScreen = stdin.isTTY && stdout.isTTY;
  let isProgram = false;
  const line = (width: number): string => statusLine(task, options, isProgram, width);

  let end: (reason: string | null) => void = () => undefined;
  const ended = new Promise<string | null>((resolve) => (end = resolve));
  const fail = (error: unknown): void => end(messageOf(error));
  const finish = (): void => end(null);
  const restore = stdin.isTTY ? takeTerminal(terminal, finish) : () => stdin.pause();
  if (fullScreen) {
    stdout.write(`${titleSequence(wayOut(second))}Opening a shell in ${safeLine(task.alias)}. `);
    stdout.write("A stopped sandbox takes a while to start.\r\nCtrl-] goes back.");
  }

  const screen = fullScreen && !options.plain ? new ShellScreen(stdout, line, type) : null;
  const size = (): Size => screen?.size ?? (stdin.isTTY ? sizeOf(stdout) : PIPED_SIZE);
  const write = fullScreen ? plainWriter(stdout, line) : (output: string): void => void stdout.write(output);
  const subscriptions = [
    client.on("terminal", (output) => (screen ? screen.write(output) : write(output))),
    client.on("detached", end),
  ];
  const attached = client.request("shell.attach", { task: task.alias, ...size(), ...(second && { second }) });
  // Keys typed ahead wait for the shell, and keep their order.
  const onceAttached = (send: () => Promise<unknown>): Promise<unknown> => attached.then(send).catch(fail);
  let open = false;
  let typed = false;
  let leaving = false;

  function type(keys: string): void {
    if (!leaving) void onceAttached(() => client.request("shell.input", { keys }));
  }

  function detach(): void {
    if (leaving) return;
    // Closing a second shell would end the commands that were piped in, so it is left to end after them.
    const endsByItself = second && !stdin.isTTY;
    if (endsByItself) type("\nexit\n");
    leaving = true;
    if (endsByItself) return;
    const detached = onceAttached(() => client.request("shell.detach", {}));
    if (open || typed || !stdin.isTTY) void detached.then(finish);
    else end(null);
  }

  function onKeys(chunk: string): void {
    if (!open && stdin.isTTY && chunk === "\x03") return detach();
    const detachKey = [...chunk.matchAll(MAYBE_DETACH)].find(([key]) => pressOf(key)?.name === "ctrl+]");
    const keys = chunk.slice(0, detachKey?.index);
    if (keys) type(keys);
    typed ||= keys !== "";
    if (detachKey) detach();
  }

  function onResize(): void {
    screen?.resize();
    void onceAttached(() => client.request("shell.resize", size()));
  }

  stdin.setEncoding("utf8").on("data", onKeys).on("end", detach).resume();
  stdout.on("resize", onResize);
  const engineGone = attached.then(async ({ kind, state }) => {
    open = true;
    isProgram = kind === "terminal" && !second && state !== "paused" && !isFinished(state);
    if (isProgram) screen?.resize();
    await client.closed;
    return "The engine stopped, or is out of reach.";
  });

  try {
    return await Promise.race([engineGone, ended]);
  } finally {
    stdin.off("data", onKeys).off("end", detach);
    stdout.off("resize", onResize);
    for (const unsubscribe of subscriptions) unsubscribe();
    screen?.close();
    restore();
  }
}

function wayOut(second: boolean): string {
  return second ? "Ctrl-] closes it" : "Ctrl-] hands the shell back";
}

/** Whose shell it is, and how to leave. On a narrow screen the title gives way first. */
function statusLine(
  { alias, title }: Named,
  { second = false, ascii }: AttachOptions,
  isProgram: boolean,
  width: number,
): string {
  const whose = second ? `${alias}: your own shell, beside the agent's` : `${alias}: the agent's shell`;
  const left = ` ${styled(safeLine(isProgram ? alias : whose), "bold")} · ${safeLine(title)}`;
  const line = styled(
    alignEnds(left, ` ${isProgram ? "Ctrl-] leaves it running" : wayOut(second)} `, width),
    "inverse",
  );
  return ascii ? inAscii(line) : line;
}

/** Writes the shell's output as it comes, after the status line. The first output is the shell's whole screen. */
function plainWriter(stdout: NodeJS.WriteStream, line: (width: number) => string): (output: string) => void {
  let first = true;
  return (output) => {
    const confined = output.replace(LEAVES_SCREEN, (code) => (code.endsWith("J") ? "" : CLEAR));
    stdout.write(first ? `${CLEAR}${line(sizeOf(stdout).cols)}\r\n${confined.replace(CLEAR, "")}` : confined);
    first = false;
  };
}
