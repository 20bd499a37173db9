import { describe, expect, test } from "vitest";
import { eventually, NEVER_MS, onePerBackend, sandboxOn, variants } from "../sandbox/harness.ts";
import { workspace } from "./workspace.ts";

const FOREVER = { timeoutMs: NEVER_MS };
const SIZE = { cols: 80, rows: 24 };

/** Perl comes with git, so every sandbox has it. */
const LISTEN = `perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(Listen => 1, LocalAddr => "127.0.0.1");`;

describe.each(onePerBackend)("waiting for input on $title", (variant) => {
  test("is noticed, and the answer gives the rest and the exit code", async () => {
    const box = await sandboxOn(variant);
    for (const [command, keys, output, exitCode] of [
      ["read -p 'Go on? ' x; echo got $x; (exit 3)", "y\r", "y\ngot y\n", 3],
      ["read -t 9000 -n 1 x; echo $x", "y", "yy\n", 0],
      ["read -s x </dev/tty; echo ${#x}", "secret\r", "6\n", 0],
      ["cat | wc -c", "abc\r\x04", "abc\n4\n", 0],
      ["cat", "\x03", expect.stringContaining("^C"), 130],
      ["seq 100 | less", "q", expect.any(String), 0],
      ["bash --norc", "exit 5\r", expect.stringContaining("exit"), 5],
    ] as const) {
      expect(await box.run(command), command).toMatchObject({ ending: "waiting", exitCode: null });
      expect(box.shell.waiting).toBe(true);
      const { result } = await box.shell.answer(keys, FOREVER);
      expect(result, command).toEqual({ output, exitCode, ending: "exited" });
      expect(box.shell.waiting).toBe(false);
    }
  });

  test("is not taken for sleeping, reading a pipe or a socket, serving or a held-up write", async () => {
    const box = await sandboxOn(variant);
    const quiet = [
      "sleep 100 | cat",
      `perl -MPOSIX -e '$SIG{INT} = sub { tcflow 1, TCOON; exit }; tcflow 1, TCOOFF; syswrite STDOUT, "held"'`,
      `${LISTEN} $c = IO::Socket::INET->new("127.0.0.1:" . $s->sockport); <$c>'`,
      `${LISTEN} system "stty -icanon"; vec($r, fileno $s, 1) = 1; select $r, undef, undef, undef'`,
    ];
    for (const command of quiet)
      expect(await box.run(command, 1500), command).toMatchObject({ ending: "timeout" });
  });

  test("keys that a program leaves unread never reach the shell", async () => {
    const box = await sandboxOn(variant);
    for (const command of ["read x", "read -n 1 x", "exec head -n 1"]) {
      await box.run(command);
      await box.shell.answer("y\rtouch ahead\rtouch half", FOREVER);
    }
    await box.run("read -t 1 x; sleep 0.5");
    await box.shell.answer("", { timeoutMs: 2000 });
    await eventually(() => box.shell.dialogue).toBe(null);
    expect(await box.shell.answer("touch late\r", FOREVER)).toMatchObject({ typed: false });
    expect(await box.output("ls")).toBe("");
  });
});

test("a thread that passes the terminal on is not taken to wait, until its program prompts", async () => {
  const box = await sandboxOn(variants[0]);
  const client = (printed) =>
    `${LISTEN} use threads; $| = 1; $t = threads->create(sub { <STDIN> }); print "${printed}"; $t->join'`;
  expect(await box.run(client("Starting a daemon\\n:compile"), 1500)).toMatchObject({ ending: "timeout" });
  expect(await box.run(client("Which one? "))).toMatchObject({ ending: "waiting" });
});

describe("a command that nobody attends", () => {
  test("gets end-of-input", async () => {
    const box = await sandboxOn(variants[0]);
    const result = await box.shell.run("read a; read b; cat; echo done", { ...FOREVER, unattended: true });
    expect(result).toMatchObject({ exitCode: 0, output: expect.stringMatching(/end-of-input[^]*done\n$/) });
  });

  test("is stopped if it keeps asking", async () => {
    const box = await sandboxOn(variants[0]);
    const result = await box.shell.run("until read a; do :; done", { ...FOREVER, unattended: true });
    expect(result).toMatchObject({ ending: "timeout", output: expect.stringContaining("still waited") });
    expect(await box.output("echo fine")).toBe("fine\n");
  });
});

describe("the terminal tool", () => {
  test("holds a conversation with a REPL", async () => {
    const { use, review } = await workspace();
    expect(await use("bash", { command: process.execPath })).toMatch(/>\n\[waiting for input/);
    const line = { text: "[6, 7].reduce((a, b) => a * b)" };
    expect(await review("terminal", line, { deny: ["git push *"] })).toMatchObject({ decision: "allow" });
    expect(await use("terminal", line)).toMatch(/\n42\n[^]*waiting for input/);
    expect(await use("terminal", { key: "ctrl-d" })).toMatch(/\[exit code 0\]$/);
  });

  test("tells the agent what came of the person's answer, and the pane that it waits", async () => {
    const { sandbox, use, failure } = await workspace();
    const seen = new Set<boolean>();
    sandbox.screen.onChange(() => seen.add(sandbox.shell.waiting));
    const answerByHand = async () => {
      await use("bash", { command: "read x; echo got $x; false" });
      const person = sandbox.shell.attach(SIZE, () => undefined);
      person.write("yes\r");
      await eventually(() => sandbox.shell.dialogue).toBe(null);
      await person.detach();
    };
    await answerByHand();
    expect(await failure("terminal", {})).toMatch(/got yes\n\[exit code 1\]$/);
    await answerByHand();
    expect(await use("bash", { command: "echo next" })).toMatch(
      /has ended meanwhile[^]*got yes\n\[exit code 1\]\n\[This command:\]\nnext\n$/,
    );
    expect(seen).toEqual(new Set([true, false]));
  });

  test("a new command ends the one that waits, and says so", async () => {
    const { use } = await workspace();
    await use("bash", { command: "cat; touch after" });
    expect(await use("bash", { command: "ls; echo next" })).toBe(
      "[The previous command had not ended, and was stopped first.]\n[This command:]\nnext\n",
    );
  });

  test("leaves a busy command running when its time is up", async () => {
    const { use, failure } = await workspace();
    await use("bash", { command: "read x; sleep 1000" });
    expect(await use("terminal", { text: "", timeout: 0.5 })).toMatch(/still running/);
    expect(await failure("terminal", { key: "ctrl-c" })).toMatch(/exit code 130/);
  });

  test("refuses control keys, a line that would be cut, and text that nothing waits for", async () => {
    const { use, failure } = await workspace();
    expect(await failure("terminal", { text: "touch x" })).toMatch(/no command waits/);
    await use("bash", { command: "wc -c" });
    for (const text of ["git pusx\x7fh", "git pu\t", "\x1b[A", "a\rb"])
      expect(await failure("terminal", { text })).toMatch(/no control character/);
    await use("terminal", { text: "x".repeat(4095), enter: false });
    expect(await failure("terminal", { text: "x" })).toMatch(/Nothing was typed.*4095 bytes/);
    expect(await use("terminal", { enter: true, key: "ctrl-d" })).toMatch(/^4096$/m);
  });

  test("judges a line together with its earlier pieces", async () => {
    const { use, review } = await workspace();
    await use("bash", { command: "bash --norc" });
    await use("terminal", { text: "git pu", enter: false });
    expect(await review("terminal", { text: "sh" }, { deny: ["git push *"] })).toMatchObject({
      decision: "deny",
      subject: "git push",
    });
  });
});
