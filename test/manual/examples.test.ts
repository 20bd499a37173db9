import { expect, test } from "vitest";
import { defineProgram } from "../../src/cli/commands/all.ts";
import { commandsUnder, examplesOf } from "./command-tree.ts";

/** The words that a shell would give pitwall. */
function wordsOf(example) {
  const [, line] = /pitwall ((?:"[^"]*"|[^"<>#)])*)/.exec(example);
  return line.match(/"[^"]*"|\S+/g).map((word) => word.replaceAll('"', ""));
}

/** The command that the real parser chooses, which is not run. */
async function parse(words) {
  const program = await defineProgram(words[0]);
  let chosen;
  for (const { command, name } of commandsUnder(program)) command.action(() => void (chosen = name));
  await program.parseAsync(words, { from: "user" });
  return chosen;
}

test("every command's help has an example, and the parser takes each for that command", async () => {
  for (const { command, name } of commandsUnder(await defineProgram())) {
    const examples = examplesOf(command);
    expect(examples, name).not.toEqual([]);
    for (const example of examples)
      expect(`${await parse(wordsOf(example))} `, example).toMatch(new RegExp(`^${name} `));
  }
});
