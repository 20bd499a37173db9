import type { Argument, Command, Option } from "commander";

export interface Candidate {
  word: string;
  meaning: string;
}

/** What may stand for the last of `words`, which is the one under the cursor. */
export async function candidatesFor(
  program: Command,
  words: string[],
  tasks: () => Promise<Candidate[]>,
): Promise<Candidate[]> {
  const current = words.at(-1) ?? "";
  const { command, awaiting, position } = readUpTo(program, words.slice(0, -1));
  const help = command.createHelp();

  async function valuesOf(slot: Argument | Option | undefined): Promise<Candidate[]> {
    if (slot?.name() === "task") return tasks();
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

interface Place {
  command: Command;
  /** The option whose value comes next. */
  awaiting?: Option;
  /** How many of the command's arguments have been given. */
  position: number;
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
