import { stripVTControlCharacters } from "node:util";
import { describe, expect, test } from "vitest";
import { eventually, NEVER_MS, onePerBackend, sandboxOn, uniqueSleep } from "./harness.ts";

async function openBeside(box: Awaited<ReturnType<typeof sandboxOn>>) {
  let output = "";
  const shell = await box.openSecondShell({
    size: { cols: 100, rows: 40 },
    onData: (text) => (output += text),
  });
  const sees = (pattern: RegExp) => eventually(() => stripVTControlCharacters(output)).toMatch(pattern);
  await sees(/\$ $/);
  const type = (keys: string, pattern: RegExp) => {
    shell.write(keys);
    return sees(pattern);
  };
  return { ...shell, type, output: () => output };
}

describe.each(onePerBackend)("a second shell on $title", (variant) => {
  test("works beside the agent's command, and takes its processes with it", async () => {
    const box = await sandboxOn(variant);
    const [job, daemon, front, agents] = Array.from({ length: 4 }, uniqueSleep);
    await box.run(`export MINE=agent; echo shared > note; ${agents} &`);
    const command = box.shell.run("until [ -e go ]; do sleep 0.05; done; echo $MINE; stty size", {
      timeoutMs: NEVER_MS,
    });
    const person = await openBeside(box);
    await person.type('echo "$(cat note)-${MINE:-none}"; stty size\r', /shared-none\r\n40 100/);
    person.resize({ cols: 90, rows: 20 });
    await person.type(
      'until [ "$(stty size)" = "20 90" ]; do sleep 0.05; done; echo resized-$?\r',
      /resized-0/,
    );
    await person.type(`printf '\\e]52;c;eA==\\a'; (echo begun-$?; exec ${front})\r`, /begun-0/);
    await person.type("\x03", /\^C[^]*\$ $/);
    expect(person.output()).not.toContain("\x1b]52");
    await person.type(
      `trap '' HUP; ${job} & (setsid ${daemon} &); touch go; echo started-$?; ${front}\r`,
      /started-0/,
    );
    expect(await command).toMatchObject({ output: "agent\n30 120\n", exitCode: 0 });
    await eventually(box.shown).toMatch(/^30 120$/m);
    expect(box.shown()).not.toContain("started");

    person.write("touch typed-ahead\r");
    await person.close();
    const running = await box.output(
      "cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' ' ' | grep -o 'sleep 9[0-9.]*'",
    );
    expect([job, daemon, front, agents].filter((sleep) => running.includes(sleep))).toEqual([agents]);

    const next = await openBeside(box);
    await next.type("ls | tr '\\n' +\r", /go\+note\+[^t]/);
    next.write("exit\r");
    await next.ended;

    const last = await openBeside(box);
    await box.stop();
    await expect(last.ended).rejects.toThrow();
    await last.close();
  });
});
