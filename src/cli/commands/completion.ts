import { Argument, type Command } from "commander";
import { type Candidate, candidatesFor } from "../completion/candidates.ts";
import { SCRIPTS } from "../completion/scripts.ts";
import { examples } from "../examples.ts";
import { styled } from "../output.ts";
import { defineProgram } from "../program.ts";
import { takeHostFlag } from "../server/host-flag.ts";

export function completion(program: Command): void {
  program
    .command("completion")
    .description("print a script that completes commands, options and task ids")
    .addArgument(new Argument("<shell>", "your shell").choices(Object.keys(SCRIPTS)))
    .argument("[words...]", "from the script, after --: a line to complete")
    .addHelpText(
      ...examples(
        'eval "$(pitwall completion bash)"   # in ~/.bashrc',
        'eval "$(pitwall completion zsh)"    # in ~/.zshrc, after compinit',
        "pitwall completion fish > ~/.config/fish/completions/pitwall.fish",
      ),
    )
    .action(async (shell: keyof typeof SCRIPTS, typed: string[]) => {
      process.stdout.write(typed.length > 0 ? await complete(typed) : SCRIPTS[shell]);
    });
}

async function complete(typed: string[]): Promise<string> {
  const words = [...takeHostFlag(typed.slice(0, -1)), ...typed.slice(-1)];
  const program = await defineProgram(words.length > 1 ? words[0] : undefined);
  const candidates = await candidatesFor(program, words, tasks);
  return candidates.map(({ word, meaning }) => `${word}\t${styled(meaning).replace(/\s+/g, " ")}\n`).join("");
}

/** Outside a project, or without a readable store, there are none. The next real command says why. */
function tasks(): Promise<Candidate[]> {
  return import("../completion/tasks.ts").then(({ openTasks }) => openTasks()).catch(() => []);
}
