import { describe, expect, test } from "vitest";
import { SandboxError } from "../../src/sandbox/sandbox.ts";
import { eventually, NEVER_MS, onePerBackend, sandboxOn, uniqueSleep } from "./harness.ts";

const AWKWARD: [command: string, output: string | RegExp, exitCode: number][] = [
  ["printf 'no newline'", "no newline", 0],
  ["echo out; echo err >&2; false", "out\nerr\n", 1],
  ["echo $?", "1\n", 0],
  ["(exit 3) | true; echo ${PIPESTATUS[@]}", "3 0\n", 0],
  ["", "", 0],
  ["# only a comment", "", 0],
  ["cat <<'END'\n\ta!b $HOME\n  'two\nEND", "\ta!b $HOME\n  'two\n", 0],
  ['echo "wow!! !$"', "wow!! !$\n", 0],
  ["echo 'unbalanced", /unexpected EOF/, 2],
  ["if true; then", /syntax error/, 2],
  ["echo 日本語 🏁", "日本語 🏁\n", 0],
  [`text=${"x".repeat(100_000)}; echo \${#text}`, "100000\n", 0],
  ["set -euo pipefail; echo before; false | true; echo after", "before\n", 1],
  ["false; echo $not_set still here", "still here\n", 0],
  ["set -u; echo before; echo $not_set; echo after", /^before\n.*not_set: unbound variable\n$/, 1],
  ["echo [$not_set]", "[]\n", 0],
  ["set -e; f() { (exit 4); echo after; }; f", "", 4],
  ["echo bye; exit 7; echo after", "bye\n", 7],
  ["(exit 3); echo $?", "3\n", 0],
  ["set -x; echo traced", /^\++ echo traced\ntraced\n$/, 0],
  ["PS1='other> '; PS0=zero; PROMPT_COMMAND='echo noise'; echo changed", "changed\n", 0],
  ["unset PS1 PS0 PROMPT_COMMAND; echo unset", "unset\n", 0],
  ["exec >/dev/null 2>&1 </dev/null", "", 0],
  ["set -o vi; set -o noclobber; IFS=:; stty raw -echo; echo modes", "modes\n", 0],
  ["printf '\\e[31mred\\e[0m \\e]0;title\\a1%%\\r100%%\\n'", "100%\n", 0],
  ["printf 'a\\0b\\xff\\e]\\nnext\\n'", "ab\ufffd\nnext\n", 0],
  ["echo a\0b", /NUL/, 2],
];

describe.each(onePerBackend)("the shell on $title", (variant) => {
  test("keeps variables, functions and the folder", async () => {
    const box = await sandboxOn(variant);
    const start = box.shell.cwd;
    await box.run("declare kept=1; greet() { echo hello $1; }; mkdir 'a b;%0a'; cd 'a b;%0a'");
    expect(await box.output("greet $kept")).toBe("hello 1\n");
    expect(box.shell.cwd).toBe(`${start}/a b;%0a`);
  });

  test("gives right results for awkward commands, in one and the same shell", async () => {
    const box = await sandboxOn(variant);
    await box.run("kept=1");
    for (const [command, output, exitCode] of AWKWARD) {
      expect(await box.run(command), command.slice(0, 80)).toMatchObject({
        output: typeof output === "string" ? output : expect.stringMatching(output),
        exitCode,
        ending: "exited",
      });
    }
    expect(await box.output("echo $kept")).toBe("1\n");
  });

  test("runs commands that were sent together in order", async () => {
    const box = await sandboxOn(variant);
    const outputs = await Promise.all([1, 2, 3, 4].map((n) => box.output(`seen+=${n}; echo $seen`)));
    expect(outputs).toEqual(["1\n", "12\n", "123\n", "1234\n"]);
  });

  test("runs a command that was sent ahead only when it is asked to", async () => {
    const box = await sandboxOn(variant);
    await box.shell.sendAhead("echo ahead");
    expect(await box.output("echo ahead")).toBe("ahead\n");
    await box.shell.sendAhead("touch unasked");
    expect(await box.output("ls unasked 2>/dev/null || echo missing")).toBe("missing\n");
    expect(await box.output("touch unasked")).toBe("");
    expect(await box.output("ls unasked")).toBe("unasked\n");
  });

  test("is not quiet while it waits in the middle of a command, though no other process runs", async () => {
    const box = await sandboxOn(variant);
    const { ending } = await box.run("read -p 'Go on? ' _; touch made");
    expect([ending, await box.isQuiet()]).toEqual(["waiting", false]);
  });

  test("does not page git's output", async () => {
    const box = await sandboxOn(variant);
    expect(await box.output("git init -q && seq 200 >file && git add file && git diff --cached")).toContain(
      "+200\n",
    );
  });

  test.each([
    ["exec echo bye", 0],
    ["builtin exit 5", 5],
    ["kill -9 $$", 137],
  ])("replaces a shell that dies of `%s`", async (command, exitCode) => {
    const box = await sandboxOn(variant);
    const job = uniqueSleep();
    await box.run(`kept=1; ${job} &`);
    expect(await box.run(command)).toMatchObject({ ending: "shell-died", exitCode });
    expect(await box.output("echo [$kept]")).toBe("[]\n");
    await eventually(() => box.count(job)).toBe(0);
    await eventually(box.shown).toMatch(/^\[\]$/m);
    expect(box.shown()).not.toMatch(/__pw|--norc/);
  });

  test("cuts a flood in the middle and says how much is missing", async () => {
    const box = await sandboxOn(variant);
    const output = await box.output("echo first; yes 日本語のテキスト | head -n 400000; echo last");
    const [start, missing, end] = output.split(/\n\[\.\.\. ([\d,]+) bytes left out \.\.\.\]\n/);
    expect(start).toMatch(/^first\n/);
    expect(end).toMatch(/\nlast\n$/);
    expect(output).not.toContain("\ufffd");
    expect(Buffer.byteLength(output)).toBeLessThan(31_000);
    expect(Buffer.byteLength(start + end) + Number(missing.replaceAll(",", ""))).toBe(400_000 * 25 + 11);
    await eventually(box.shown).toMatch(/テキスト\nlast\n\S+ \$$/);
  });

  test("survives random bytes", async () => {
    const box = await sandboxOn(variant);
    const { output, exitCode } = await box.run("head -c 2000000 /dev/urandom");
    expect(exitCode).toBe(0);
    expect(output).not.toMatch(/[\x00-\x08\x0b-\x1f\x7f-\x9f]/);
    expect(await box.output("echo fine")).toBe("fine\n");
    await eventually(box.shown).toMatch(/\$ echo fine\nfine\n/);
  });

  test("ends a command that runs out of time, even an endless flood", async () => {
    const box = await sandboxOn(variant);
    await box.run("kept=1");
    for (const command of ["sleep 1000", "yes", "cat"]) {
      expect(await box.run(`${command}; touch after`, 200)).toMatchObject({
        ending: "timeout",
        exitCode: null,
      });
    }
    expect(await box.output("echo $kept; ls")).toBe("1\n");
  });

  test("a timeout ends all that the command started, and spares earlier jobs", async () => {
    const box = await sandboxOn(variant);
    const [earlier, doomed] = [uniqueSleep(), uniqueSleep()];
    await box.run(`${earlier} & (setsid ${earlier} &); (${earlier}; :) & disown`);
    const tree = `SLEEP & (setsid SLEEP &); (while :; do SLEEP; done) & (trap '' INT TERM; env -i SLEEP; :)`;
    const result = box.run(tree.replaceAll("SLEEP", doomed), 1500);
    expect(await result).toMatchObject({ ending: "timeout" });
    await eventually(() => box.count(doomed)).toBe(0);
    expect(await box.count(earlier)).toBe(3);
  });

  test.each([
    ["a builtin loop", "trap '' INT; unset PROMPT_COMMAND; echo ready; while :; do :; done"],
    ["a program under `set -e`", "set -e; (echo ready; exec SLEEP)"],
    ["a condition", `bash -c 'trap "exit 1" INT; SLEEP & echo ready; wait' || touch otherwise`],
    ["a read", "echo ready; read line"],
    ["a substitution", "x=$(echo ready >&2; SLEEP)"],
    ["a program that exits normally", `bash -c 'trap "exit 0" INT; SLEEP & echo ready; wait'`],
    [
      "a tree that ignores signals",
      `bash -c 'trap "" INT TERM; setsid SLEEP & (SLEEP &); echo ready; SLEEP'`,
    ],
    ["a nested shell", "PS1=$'\\nready\\n' bash --norc"],
    ["a pager", "echo ready | less"],
  ])("interrupts %s, and keeps variables and earlier jobs", async (_, command) => {
    const box = await sandboxOn(variant);
    const [earlier, doomed] = [uniqueSleep(), uniqueSleep()];
    await box.run(`kept=1; ${earlier} &`);
    const result = await box.interrupt(`${command.replaceAll("SLEEP", doomed)}; touch after`);
    expect(result).toMatchObject({ ending: "interrupted", exitCode: null });
    expect(await box.run("echo $kept; ls; set -e; false")).toMatchObject({
      output: "1\n",
      exitCode: 1,
      ending: "exited",
    });
    await eventually(() => box.count(doomed)).toBe(0);
    expect(await box.count(earlier)).toBe(1);
  });

  test("replaces a shell that cannot be interrupted, and says so", async () => {
    const box = await sandboxOn(variant);
    const result = await box.interrupt("trap '' INT URG; echo ready; while :; do :; done");
    expect(result).toMatchObject({ ending: "interrupted", output: expect.stringContaining("replaced") });
    expect(await box.output("echo fine")).toBe("fine\n");
  });

  test("never starts a command that was already aborted", async () => {
    const box = await sandboxOn(variant);
    const result = await box.shell.run("touch ran", { timeoutMs: NEVER_MS, signal: AbortSignal.abort() });
    expect(result.ending).toBe("interrupted");
    expect(await box.output("ls")).toBe("");
  });

  test("rejects once the sandbox is gone", async () => {
    const box = await sandboxOn(variant);
    const running = expect(box.run("echo ready; sleep 1000")).rejects.toThrow(SandboxError);
    await eventually(box.shown).toMatch(/^ready$/m);
    await Promise.all([box.stop(), box.stop(), box.closed, running]);
    await expect(box.run("true")).rejects.toThrow(SandboxError);
    await expect(box.control.run("true")).rejects.toThrow(SandboxError);
  });

  test("looks as if a person had typed", async () => {
    const box = await sandboxOn(variant);
    let changes = 0;
    box.screen.onChange(() => changes++);
    await box.run("cd /");
    await box.run("printf one");
    await box.run("echo two # \x1b[2J\necho three");
    await eventually(() => box.shown().replace(/^\S+/, "start")).toBe(
      "start $ cd /\n/ $ printf one\none\n/ $ echo two # ^[[2J\n> echo three\ntwo\nthree\n/ $",
    );
    expect(await box.output("history")).toMatch(/^ +1 {2}cd \/\n +2 {2}printf one\n(?![^]*__pw)/);
    expect(changes).toBeGreaterThan(0);
  });

  test("answers a program's query, and keeps a late answer away from the next command", async () => {
    const box = await sandboxOn(variant);
    expect(await box.output("stty -echo; printf '\\e[5n'; read -rd n; stty echo; echo ${REPLY:1}")).toBe(
      "[0\n",
    );
    await box.run("printf '\\e[5n'");
    expect(await box.output("read -t 0.3 -n 1 || echo nothing")).toBe("nothing\n");
  });
});
