/** Every command under this one, with the words that lead to it. */
export function commandsUnder(parent, lead = []) {
  return parent.commands.flatMap((command) => {
    const words = [...lead, command.name()];
    return [{ command, name: words.join(" ") }, ...commandsUnder(command, words)];
  });
}

/** As `--help` shows them. */
export function examplesOf(command) {
  let help = "";
  command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
  const [, lines = ""] = /^Examples?:\n((?: {2}.*\n)+)/m.exec(help) ?? [];
  return lines
    .split("\n")
    .filter(Boolean)
    .map((line) => line.trim());
}
