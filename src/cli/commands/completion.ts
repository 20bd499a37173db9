import path from "node:path";
import type { Argument, Command, Option } from "commander";
import { locateFolders } from "../../engine/base/folders.ts";
import { SHIPPED_AGENTS } from "../../protocol/hosted.ts";
import { defineCommand } from "../shared/command.ts";
import { styled } from "../shared/output.ts";
import { defineProgram, takeHostFlag } from "./all.ts";

/**
 * Each script hands pitwall the words up to the cursor, and gets lines of `word<TAB>meaning`.
 * Where it gets none, the shell completes a file's name.
 */
export const SCRIPTS = {
  bash: `_pitwall() {
  local word _
  COMPREPLY=()
  while IFS=$'\\t' read -r word _; do
    COMPREPLY+=("$word")
  done < <(pitwall completion bash -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _pitwall pitwall
`,
  zsh: `#compdef pitwall
_pitwall() {
  local -a lines
  lines=(\${(f)"$(pitwall completion zsh -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  lines=("\${(@)lines/$'\\t'/:}")
  if (( $#lines )); then _describe pitwall lines; else _files; fi
}
if [[ $funcstack[1] == _pitwall ]]; then _pitwall; else compdef _pitwall pitwall; fi
`,
  fish: `function __pitwall_candidates
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l lines (pitwall completion fish -- $words[2..] "$current" 2>/dev/null)
    if set -q lines[1]
        printf '%s\\n' $lines
    else
        __fish_complete_path "$current"
    end
end
complete --command pitwall --no-files --arguments '(__pitwall_candidates)'
`,
};

export interface Candidate {
  word: string;
  meaning: string;
}

interface Place {
  command: Command;
  /** The option whose value comes next. */
  awaiting?: Option;
  /** How many of the command's arguments have been given. */
  position: number;
}

export const completion = defineCommand({
  description: "print a script that completes commands, options and task ids",
  examples: [
    'eval "$(pitwall completion bash)"   # in ~/.bashrc',
    'eval "$(pitwall completion zsh)"    # in ~/.zshrc, after compinit',
    "pitwall completion fish > ~/.config/fish/completions/pitwall.fish",
  ],
  arguments: {
    "<shell>": { description: "your shell", choices: Object.keys(SCRIPTS) },
    "[words...]": "from the script, after --: a line to complete",
  },
  json: false,
  async run(_options, shell: keyof typeof SCRIPTS, typed: string[]) {
    process.stdout.write(typed.length > 0 ? await complete(typed) : SCRIPTS[shell]);
  },
});

async function complete(typed: string[]): Promise<string> {
  const words = [...takeHostFlag(typed.slice(0, -1)), ...typed.slice(-1)];
  const program = await defineProgram(words.length > 1 ? words[0] : undefined);
  const candidates = await candidatesFor(program, words);
  return candidates.map(({ word, meaning }) => `${word}\t${styled(meaning).replace(/\s+/g, " ")}\n`).join("");
}

/** What may stand for the last of `words`, which is the one under the cursor. */
export async function candidatesFor(program: Command, words: string[]): Promise<Candidate[]> {
  const current = words.at(-1) ?? "";
  const { command, awaiting, position } = readUpTo(program, words.slice(0, -1));
  const help = command.createHelp();

  async function valuesOf(slot: Argument | Option | undefined): Promise<Candidate[]> {
    // Outside a project, or without a readable store, there are none. The next real command says why.
    if (slot?.name() === "task") return openTasks().catch(() => []);
    if (slot?.name() === "agent") return namedAgents().catch(() => []);
    return slot?.argChoices?.map((word) => ({ word, meaning: "" })) ?? [];
  }
  function options(): Candidate[] {
    return help
      .visibleOptions(command)
      .flatMap(({ long, description }) => (long ? { word: long, meaning: description } : []));
  }
  async function operands(): Promise<Candidate[]> {
    const subcommands = position === 0 ? command.commands : [];
    return [
      ...subcommands.map((sub) => ({ word: sub.name(), meaning: sub.description() })),
      ...(await valuesOf(command.registeredArguments[position])),
    ];
  }

  const all = awaiting ? await valuesOf(awaiting) : current.startsWith("-") ? options() : await operands();
  return all.filter(({ word }) => word.startsWith(current));
}

function readUpTo(program: Command, words: string[]): Place {
  const place: Place = { command: program, position: 0 };
  for (const word of words) {
    const { command, awaiting, position } = place;
    const subcommand = position === 0 ? command.commands.find((sub) => sub.name() === word) : undefined;
    if (awaiting) place.awaiting = undefined;
    else if (word.startsWith("-"))
      place.awaiting = command.options.find(
        ({ long, short, required }) => required && [long, short].includes(word),
      );
    else if (subcommand) place.command = subcommand;
    else place.position++;
  }
  return place;
}

/** This project's open tasks, read from the journal, so that a press of Tab starts no engine and no ssh. */
async function openTasks(): Promise<Candidate[]> {
  if (process.env.PITWALL_HOST) return [];
  const { findRoot } = await import("../../engine/services/git/checkout.ts");
  const { peekState } = await import("../../engine/services/journal/database.ts");
  const root = await findRoot(process.cwd());
  const { tasks, projects } = peekState(path.join(locateFolders(process.env).state, "journal.db"));
  return Object.values(tasks)
    .filter(({ project, archived }) => projects[project]?.root === root && !archived)
    .map(({ alias, title }) => ({ word: alias, meaning: title }));
}

/** With a server, only the shipped ones are known here. */
async function namedAgents(): Promise<Candidate[]> {
  const { findRoot } = await import("../../engine/services/git/checkout.ts");
  const { agentNames } = await import("../../engine/services/agents.ts");
  const names = process.env.PITWALL_HOST
    ? SHIPPED_AGENTS
    : agentNames(locateFolders(process.env), await findRoot(process.cwd()));
  return names.map((word) => ({ word, meaning: "" }));
}
