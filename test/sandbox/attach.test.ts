import { stripVTControlCharacters } from "node:util";
import { Terminal } from "@xterm/headless";
import { describe, expect, test } from "vitest";
import { SandboxError } from "../../src/sandbox/sandbox.ts";
import { lastRows } from "../../src/sandbox/screen.ts";
import { eventually, NEVER_MS, onePerBackend, sandboxOn, uniqueSleep } from "./harness.ts";

const SIZE = { cols: 100, rows: 40 };

/** A person at a terminal that answers queries, as real ones do. */
function sitDownAt(box: Awaited<ReturnType<typeof sandboxOn>>) {
  const terminal = new Terminal({ ...SIZE, allowProposedApi: true });
  let stream = "";
  const attachment = box.shell.attach(SIZE, (text) => {
    stream += text;
    terminal.write(text);
  });
  terminal.onData((answer) => attachment.write(answer));
  const view = () => stripVTControlCharacters(lastRows(terminal.buffer.active, SIZE).join("\n"));
  const sees = (pattern: RegExp) => eventually(view).toMatch(pattern);
  const type = (keys: string, pattern: RegExp) => {
    attachment.write(keys);
    return sees(pattern);
  };
  return { ...attachment, sees, type, stream: () => stream };
}

describe.each(onePerBackend)("attaching on $title", (variant) => {
  test("gives the agent's own shell, and reports what the person ran", async () => {
    const box = await sandboxOn(variant);
    await box.run("export SECRET=42; mkdir deep; cd deep; sleep 1000 &");
    const person = sitDownAt(box);
    await person.sees(/\$ export SECRET=42[^]*\ndeep \$$/);
    await person.type("echo $SECRET; jobs\r", /\n42\n.*Running +sleep 1000.*\ndeep \$$/);
    await person.type("\r", /\ndeep \$\ndeep \$$/);
    await person.type("MINE=7; ecX\x7fho 'a;b'; false\r", /\na;b\ndeep \$$/);
    await person.type("\x10\x10", /\$ echo \$SECRET; jobs$/);
    await person.type("\x10", /\$ export SECRET=42.* &$/);

    expect(await person.detach()).toEqual([
      { command: "echo $SECRET; jobs", exitCode: 0, output: expect.stringMatching(/^42\n.*sleep 1000/) },
      { command: "MINE=7; echo 'a;b'; false", exitCode: 1, output: "a;b" },
    ]);
    expect(await box.output("echo $MINE")).toBe("7\n");
    await eventually(box.shown).toMatch(/^7$/m);
    expect(person.stream() + box.shown()).not.toMatch(/__pw|7770|staged/);
  });

  test("reports pasted lines", async () => {
    const box = await sandboxOn(variant);
    const person = sitDownAt(box);
    await person.type("echo one\recho two\r", /\ntwo\n\S+ \$$/);
    await person.type("\x1b[200~echo three\necho four\x1b[201~\r", /\nfour\n\S+ \$$/);
    const commands = (await person.detach()).map(({ command }) => command);
    expect(commands.join("\n")).toBe("echo one\necho two\necho three\necho four");
  });

  test("follows the person's size, and goes back to its own", async () => {
    const box = await sandboxOn(variant);
    const person = sitDownAt(box);
    const awaitSize = (size: string) =>
      `until [[ $(stty size) == '${size}' ]]; do sleep 0.05; done; stty size\r`;
    await person.type(awaitSize("40 100"), /^40 100$/m);
    person.resize({ cols: 90, rows: 25 });
    await person.type(awaitSize("25 90"), /^25 90$/m);
    await person.detach();
    expect(await box.output("stty size")).toBe("30 120\n");
  });

  test("has Ctrl-C, Ctrl-Z and full-screen programs", async () => {
    const box = await sandboxOn(variant);
    const person = sitDownAt(box);
    await person.type("(echo one; exec sleep 1000)\r", /^one$/m);
    await person.type("\x03", /\^C\n+\S+ \$$/);
    await person.type("(echo two; exec sleep 1000)\r", /^two$/m);
    await person.type("\x1a", /Stopped.*\n\S+ \$$/);
    await person.type("seq 500 | less\r", /^1\n2\n[^]*\n:$/);
    await person.type("q", /Stopped[^]*\$$/);
    expect((await person.detach()).map(({ exitCode }) => exitCode)).toEqual([130, 148, expect.any(Number)]);
  });

  test("lets the person answer the agent's command, and holds its timeout meanwhile", async () => {
    const box = await sandboxOn(variant);
    // The command outlasts its timeout while the person is there.
    const result = box.run("echo name?; read name; sleep 3.1; echo hello $name", 3000);
    await eventually(box.shown).toMatch(/^name\?$/m);
    const person = sitDownAt(box);
    await person.type("Ada\r", /hello Ada\n\S+ \$$/);
    expect(await result).toEqual({ output: "name?\nAda\nhello Ada\n", exitCode: 0, ending: "exited" });
    expect(await person.detach()).toEqual([]);
  });

  test("leaves the agent's command running at hand-back, and drops what was half typed", async () => {
    const box = await sandboxOn(variant);
    const result = box.run("echo ready; until [[ -e go ]]; do sleep 0.05; done; rm go");
    await eventually(box.shown).toMatch(/^ready$/m);
    const person = sitDownAt(box);
    await person.type("touch half", /touch half$/);
    await person.detach();
    await box.control.run("touch go");
    expect((await result).exitCode).toBe(0);
    expect(await box.output("ls; echo done")).toBe("done\n");
  });

  test("makes the agent wait, and admits one person at a time", async () => {
    const box = await sandboxOn(variant);
    const person = sitDownAt(box);
    expect(() => sitDownAt(box)).toThrow(SandboxError);
    const abort = new AbortController();
    const aborted = box.shell.run("order+=never", { timeoutMs: NEVER_MS, signal: abort.signal });
    const waiting = box.output("echo $order agent");
    await person.type("order+=person; echo set\r", /^set$/m);
    abort.abort();
    expect((await aborted).ending).toBe("interrupted");
    await person.detach();
    expect(await waiting).toBe("person agent\n");
    expect(await sitDownAt(box).detach()).toEqual([]);
  });

  test.each([
    ["a half-typed line", "touch half", /touch half$/],
    ["an open quote", "touch 'half\r", /\n>$/],
    ["a history search", "\x12half", /reverse-i-search/],
  ])("clears %s", async (_, keys, pattern) => {
    const box = await sandboxOn(variant);
    await box.run("kept=1");
    const person = sitDownAt(box);
    // Until readline has drawn its prompt, the terminal itself takes Ctrl-R.
    await person.sees(/kept=1\n\S+ \$$/);
    await person.type(keys, pattern);
    expect(await person.detach()).toEqual([]);
    expect(await box.output("ls; echo $kept")).toBe("1\n");
  });

  test("moves a program that was left running to the background", async () => {
    const box = await sandboxOn(variant);
    const command = `(echo serving; exec ${uniqueSleep()})`;
    const person = sitDownAt(box);
    await person.type(`${command}\r`, /^serving$/m);
    expect(await person.detach()).toEqual([{ command, exitCode: null, output: "serving" }]);
    await eventually(() => box.output("jobs")).toMatch(/Running.*sleep/);
  });

  test.each([
    ["a pager", "seq 500 | less\r", /\n:$/],
    ["a nested shell", "PS1='inner ' bash --norc\r", /\ninner$/],
    ["a builtin", "read -p 'line? '\r", /\nline\?$/],
  ])("gets the shell back from %s", async (_, keys, pattern) => {
    const box = await sandboxOn(variant);
    await box.run("kept=1");
    const person = sitDownAt(box);
    await person.type(keys, pattern);
    expect(await person.detach()).toMatchObject([{ command: keys.trim(), exitCode: null }]);
    expect(await box.output("echo $kept")).toMatch(/^1$/m);
    await eventually(box.shown).toMatch(/kept=1[^]*\$ echo \$kept\n/);
  });

  test("puts a fresh shell in place after exit and Ctrl-D", async () => {
    const box = await sandboxOn(variant);
    await box.run("kept=1");
    const person = sitDownAt(box);
    await person.type("exit 3\r", /\nexit\n\S+ \$$/);
    await person.type("\x04", /\nexit\n[^]*exit\n\S+ \$$/);
    expect(await person.detach()).toMatchObject([{ command: "exit 3", exitCode: 3 }]);
    expect(await box.output("echo [$kept]")).toBe("[]\n");
  });

  test("passes colours but no clipboard or window codes, and a query is answered once", async () => {
    const box = await sandboxOn(variant);
    const person = sitDownAt(box);
    await person.type("printf '\\e]52;c;aGk=\\a\\e[8;1;1t\\e[35mpink\\e[0m\\n'\r", /^pink$/m);
    expect(person.stream()).toContain("\x1b[35mpink");
    expect(person.stream()).not.toMatch(/\x1b\]|\x1b\[8;1;1t/);
    const ask = "stty -echo; printf '\\e[5n'; read -rd n; read -t 0.5 -rd n || echo once; stty echo\r";
    await person.type(ask, /^once$/m);
  });
});
