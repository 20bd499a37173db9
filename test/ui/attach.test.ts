import { PassThrough } from "node:stream";
import { expect, test } from "vitest";
import { Failure } from "../../src/protocol/failure.ts";
import { attachShell } from "../../src/ui/terminal/attach.ts";
import { emulator } from "./emulator.ts";
import { FakeEngine } from "./fake-engine.ts";
import { eventually } from "./harness.tsx";

const TASK = { kind: "hands-off", state: "running" };

function attach({
  isTTY = true,
  engine = new FakeEngine(),
  title = "Fix the cart",
  cols = 100,
  rows = 30,
  ...options
} = {}) {
  const setRawMode = (isRaw: boolean) => Object.assign(stdin, { isRaw });
  const stdin = Object.assign(new PassThrough(), { isTTY, isRaw: false, setRawMode });
  const stdout = Object.assign(new PassThrough({ encoding: "utf8" }), { isTTY, columns: cols, rows });
  const screen = emulator(cols, rows);
  stdout.write("my own prompt");
  engine.handlers["shell.attach"] ??= () => (engine.push("terminal", "workspace $ "), TASK);
  const ended = attachShell(engine.connect(), { alias: "t1", title }, options, { stdin, stdout } as never);
  const shown = async () => {
    await screen.write(stdout.read() ?? "");
    return screen.rows().join("\n").trimEnd();
  };
  const sees = (pattern: RegExp) => eventually(async () => expect(await shown()).toMatch(pattern));
  const typed = () =>
    engine
      .sent("shell.input")
      .map(({ keys }) => keys)
      .join("");
  return { engine, stdin, stdout, screen, ended, shown, sees, typed };
}

test("keys and sizes pass through until Ctrl-]", async () => {
  const { engine, stdin, stdout, ended, sees, typed } = attach();
  await sees(/^workspace \$\n{29} t1: the agent's shell · Fix the cart +Ctrl-\] hands the shell back$/);
  expect(stdin.isRaw).toBe(true);
  const bytes = Buffer.from("é");
  stdin.write(bytes.subarray(0, 1));
  stdin.write(bytes.subarray(1));
  stdin.write("\x03");
  Object.assign(stdout, { columns: 90 }).emit("resize");
  stdin.write("ls\r\x1dnot this");
  expect(await ended).toBeNull();
  expect(typed()).toBe("é\x03ls\r");
  expect(engine.sent("shell.attach")).toEqual([{ task: "t1", cols: 100, rows: 29 }]);
  expect(engine.sent("shell.resize")).toEqual([{ cols: 90, rows: 29 }]);
  expect(engine.requests.at(-1).command).toBe("shell.detach");
});

test("the terminal comes back as it was, whatever the shell left", async () => {
  const { engine, stdin, screen, ended, shown, sees } = attach();
  const modes = { ...screen.terminal.modes };
  engine.push(
    "terminal",
    "\x1b[?1049hvim\x1b[?1049lafter vim\x1b[?1002h\x1b[?2004h\x1b[?1h\x1b=\x1b[?7l\x1b[4h\x1b[31m",
  );
  await sees(/^workspace \$ after vim\n/);
  expect(screen.terminal.modes).toMatchObject({ mouseTrackingMode: "drag", applicationCursorKeysMode: true });
  engine.push("detached", "The sandbox stopped.");
  expect(await ended).toBe("The sandbox stopped.");
  expect(await shown()).toBe("my own prompt");
  expect({ ...screen.terminal.modes }).toEqual(modes);
  expect(stdin.isRaw).toBe(false);
});

test("a slow start is explained and can be left, and the shell is handed back when it opens", async () => {
  const engine = new FakeEngine();
  let open = () => {};
  engine.handlers["shell.attach"] = () => new Promise((resolve) => (open = () => resolve(TASK)));
  const { stdin, ended, shown } = attach({ engine });
  expect(await shown()).toContain("takes a while");
  stdin.write("\x1d");
  expect(await ended).toBeNull();
  open();
  await eventually(() => expect(engine.sent("shell.detach")).toHaveLength(1));
});

test("a refusal is thrown, with the terminal restored", async () => {
  const engine = new FakeEngine();
  engine.handlers["shell.attach"] = () => Promise.reject(new Failure("Someone else has it."));
  const { ended, shown } = attach({ engine });
  await expect(ended).rejects.toThrow("Someone else has it.");
  expect(await shown()).toBe("my own prompt");
});

test("it ends when the engine does", async () => {
  const { engine, ended } = attach();
  engine.stop();
  expect(await ended).toBe("The engine stopped, or is out of reach.");
});

test("piped input passes through at 80x24, and its end hands back", async () => {
  const { engine, stdin, stdout, ended, typed } = attach({ isTTY: false });
  stdin.end("echo hi\n");
  expect(await ended).toBeNull();
  expect(typed()).toBe("echo hi\n");
  expect(engine.sent("shell.attach")).toEqual([{ task: "t1", cols: 80, rows: 24 }]);
  expect(engine.sent("shell.detach")).toHaveLength(1);
  expect(stdout.read()).toBe("my own promptworkspace $ ");
});

test("the line outlasts clearing, scrolling, a full-screen program, a flood and a resize", async () => {
  const { engine, stdin, stdout, screen, sees, typed, ended } = attach({ rows: 5 });
  const above = (rows: string) => new RegExp(`^${rows}\\n t1: the agent's shell.*hands the shell back$`);
  engine.push("terminal", "\x1b[H\x1b[2J\x1b[3J\x1bc1\r\n2\r\n3\r\n4\r\n5\r\n6");
  await sees(above("3\n4\n5\n6"));
  engine.push("terminal", "\x1b[?1049h\x1b[r\x1b[99;1Hlast\x1b[J\x1b[6n\x1b[Hfirst");
  await sees(above("first\n\n\nlast"));
  await eventually(() => expect(typed()).toBe("\x1b[4;5R"));
  engine.push("terminal", `\x1b[?1049l${"\r\nflood".repeat(100_000)}\r\n\x1b[31m日本\x1b[0m`);
  await sees(above("flood\nflood\nflood\n日本"));
  expect(screen.terminal.buffer.active).toMatchObject({ cursorX: 4, cursorY: 3 });
  expect(screen.terminal.buffer.active.getLine(3).getCell(0).getFgColor()).toBe(1);
  screen.terminal.resize(60, 3);
  Object.assign(stdout, { columns: 60, rows: 3 }).emit("resize");
  await eventually(async () => {
    await screen.write(stdout.read() ?? "");
    expect(screen.terminal.buffer.active.getLine(2).translateToString(false, 0, 60)).toMatch(
      /^ t1: the agent's shell.*shell back $/,
    );
  });
  stdin.write("\x1b[93;133u");
  expect(await ended).toBeNull();
});

test.for([
  [80, 24],
  [160, 45],
])("a second shell at %ix%i says so, and its task's title stays text", async ([cols, rows]) => {
  const { engine, stdin, ended, sees, shown } = attach({ cols, rows, second: true, title: "A\x1b[2J\nB" });
  await sees(/closes it$/);
  await expect(`${await shown()}\n`).toMatchFileSnapshot(`screens/second-shell-${cols}x${rows}.txt`);
  expect(engine.sent("shell.attach")).toMatchObject([{ second: true }]);
  engine.push("detached", null);
  expect(await ended).toBeNull();
  expect(stdin.isRaw).toBe(false);
});

test("for a screen reader the line is printed once, and the output is not painted", async () => {
  const { engine, stdin, ended, sees } = attach({ plain: true, ascii: true });
  await sees(/^ t1: the agent's shell \. Fix the cart +Ctrl-\] hands the shell back\nworkspace \$$/);
  engine.push("terminal", "\x1b[?1049lstill here");
  await sees(/^still here$/);
  stdin.write("\x1d");
  await ended;
});
