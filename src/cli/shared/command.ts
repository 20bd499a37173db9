import { Argument, type Command, Option } from "commander";
import type { JsonOption } from "./output.ts";

export const TASK_ARGUMENT = { "<task>": "a task's id, or words of its title" };

interface ArgumentSpec {
  description?: string;
  choices?: readonly string[];
  default?: string;
}

interface OptionSpec extends ArgumentSpec {
  parse?: (text: string, earlier: never) => unknown;
  conflicts?: string | string[];
  required?: boolean;
}

interface CommandSpec<Options> {
  description: string;
  /** Each subcommand shows the lines that are its own. */
  examples?: string[];
  /** By their syntax, in order. A string is the description. */
  arguments?: Record<string, string | ArgumentSpec>;
  options?: Record<string, string | OptionSpec>;
  /** Unless this is false, a command that has `run` takes `--json` as its last option. */
  json?: false;
  subcommands?: Record<string, AddCommand>;
  /** This subcommand runs when none is named. */
  isDefault?: boolean;
  run?: (options: Options & JsonOption, ...args: never[]) => Promise<void>;
}

export type AddCommand = (parent: Command, name: string) => void;

export function defineCommand<Options = unknown>(spec: CommandSpec<Options>): AddCommand {
  const { description, examples, isDefault, run } = spec;
  return (parent, name) => {
    const command = parent.command(name, { isDefault }).description(description);
    if (examples) command.addHelpText("afterAll", (help) => examplesFor(help.command, examples));
    for (const [syntax, argument] of Object.entries(spec.arguments ?? {}))
      command.addArgument(argumentOf(syntax, argument));
    for (const [flags, option] of Object.entries(spec.options ?? {}))
      command.addOption(optionOf(flags, option));
    for (const [subname, add] of Object.entries(spec.subcommands ?? {})) add(command, subname);
    if (!run) return;
    if (spec.json !== false) command.option("--json", "print JSON, and nothing else, on standard output");
    // Commander gives an option to the outermost command that has it, so a subcommand reads its parent's too.
    command.action(() =>
      run(command.optsWithGlobals<Options & JsonOption>(), ...(command.processedArgs as never[])),
    );
  };
}

function argumentOf(syntax: string, spec: string | ArgumentSpec): Argument {
  if (typeof spec === "string") return new Argument(syntax, spec);
  const argument = new Argument(syntax, spec.description).default(spec.default);
  return spec.choices ? argument.choices(spec.choices) : argument;
}

function optionOf(flags: string, spec: string | OptionSpec): Option {
  if (typeof spec === "string") return new Option(flags, spec);
  const { description, choices, parse, conflicts = [], required = false } = spec;
  const option = new Option(flags, description)
    .default(spec.default)
    .conflicts(conflicts)
    .makeOptionMandatory(required);
  if (choices) option.choices(choices);
  if (parse) option.argParser((text, earlier) => parse(text, earlier as never));
  return option;
}

function examplesFor(command: Command, examples: string[]): string {
  const own = examples.filter((line) => `${line} `.includes(`${fullName(command)} `));
  return own.length > 0 ? `\nExamples:\n${own.map((line) => `  ${line}`).join("\n")}` : "";
}

function fullName(command: Command): string {
  return command.parent ? `${fullName(command.parent)} ${command.name()}` : command.name();
}
