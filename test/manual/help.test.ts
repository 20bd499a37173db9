import { expect, test } from "vitest";
import { defineProgram } from "../../src/cli/commands/all.ts";

async function helpFor(...words: string[]) {
  let help = "";
  const program = await defineProgram(words[0]);
  program.configureOutput({ writeOut: (text) => (help += text), getOutHelpWidth: () => 80 });
  for (const command of program.commands) command.configureOutput(program.configureOutput());
  await expect(program.parseAsync(words, { from: "user" })).rejects.toMatchObject({ exitCode: 0 });
  return { help, names: program.commands.map((command) => command.name()) };
}

test("--help describes a dozen commands first and names all others, and --help-all describes all", async () => {
  const { help, names } = await helpFor("--help");
  const [everyday, rest] = help.split(/^The rest.*$/m);
  const described = everyday.match(/(?<=^ {2})\w+/gm);
  expect(described).toHaveLength(12);
  expect([...described, ...rest.split("Options:")[0].replace(/^.*:/gm, "").match(/\w+/g)].sort()).toEqual(
    names.toSorted(),
  );

  const { help: all } = await helpFor("--help-all");
  expect(names.filter((name) => !all.includes(`\n  ${name} `))).toEqual([]);
  expect((await helpFor("attach", "--help")).help).toMatch(/^Usage: pitwall attach[^]*--second/);
});
