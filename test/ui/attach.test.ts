import { PassThrough } from "node:stream";
import { expect, test } from "vitest";
import { Failure } from "../../src/protocol/failure.ts";
import { attachShell } from "../../src/ui/terminal/attach.ts";
import { emulator } from "./emulator.ts";
import { FakeEngine } from "./fake-engine.ts";
import { eventually } from "./harness.tsx";

function attach({ isTTY = true, engine = new FakeEngine() } = {}) {
  const setRawMode = (isRaw: boolean) => Object.assign(stdin, { isRaw });
  const stdin = Object.assign(new PassThrough(), { isTTY, isRaw: false, setRawMode });
  const stdout = Object.assign(new PassThrough({ encoding: "utf8" }), { isTTY, columns: 100, rows: 30 });
  const screen = emulator(100, 30);
  stdout.write("my own prompt");
  engine.handlers["shell.attach"] ??= () => engine.push("terminal", "workspace $ ");
  const ended = attachShell(engine.connect(), "t1", { stdin, stdout } as never);
  const shown = async () => {
    await screen.write(stdout.read() ?? "");
    return screen.rows().join("\n").trimEnd();
  };
  const typed = () =>
    engine
      .sent("shell.input")
      .map(({ keys }) => keys)
      .join("");
  return { engine, stdin, stdout, screen, ended, shown, typed };
}

test("keys and sizes pass through until Ctrl-]", async () => {
  const { engine, stdin, stdout, ended, shown, typed } = attach();
  expect(await shown()).toMatch(/^workspace \$ +Ctrl-\] hands the shell back$/);
  expect(stdin.isRaw).toBe(true);
  const bytes = Buffer.from("é");
  stdin.write(bytes.subarray(0, 1));
  stdin.write(bytes.subarray(1));
  stdin.write("\x03");
  Object.assign(stdout, { columns: 90 }).emit("resize");
  stdin.write("ls\r\x1dnot this");
  expect(await ended).toBeNull();
  expect(typed()).toBe("é\x03ls\r");
  expect(engine.sent("shell.attach")).toEqual([{ task: "t1", cols: 100, rows: 30 }]);
  expect(engine.sent("shell.resize")).toEqual([{ cols: 90, rows: 30 }]);
  expect(engine.requests.at(-1).command).toBe("shell.detach");
});

test("the terminal comes back as it was, whatever the shell left", async () => {
  const { engine, stdin, screen, ended, shown } = attach();
  const modes = { ...screen.terminal.modes };
  engine.push(
    "terminal",
    "\x1b[?1049hvim\x1b[?1049lafter vim\x1b[?1002h\x1b[?2004h\x1b[?1h\x1b=\x1b[?7l\x1b[4h\x1b[31m",
  );
  expect(await shown()).toBe("after vim");
  engine.push("detached", "The sandbox stopped.");
  expect(await ended).toBe("The sandbox stopped.");
  expect(await shown()).toBe("my own prompt");
  expect({ ...screen.terminal.modes }).toEqual(modes);
  expect(stdin.isRaw).toBe(false);
});

test("a slow start is explained and can be left, and the shell is handed back when it opens", async () => {
  const engine = new FakeEngine();
  let open = () => {};
  engine.handlers["shell.attach"] = () => new Promise<void>((resolve) => (open = resolve));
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
