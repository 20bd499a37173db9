import { Failure } from "../../protocol/failure.ts";

export const HOST_HELP =
  "Put --host [USER@]SERVER[:FOLDER] first, or set PITWALL_HOST, to drive an engine on a server over SSH.";

/** Moves a leading `--host` into PITWALL_HOST. Later ones are a command's own. An empty one means this machine. */
export function takeHostFlag(words: string[]): string[] {
  const [first = "", ...rest] = words;
  if (first !== "--host" && !first.startsWith("--host=")) return words;
  const host = first === "--host" ? rest.shift() : first.slice("--host=".length);
  if (host === undefined) throw new Failure("usage", "--host needs a server, such as dev@build:src/shop.");
  process.env.PITWALL_HOST = host;
  return rest;
}
