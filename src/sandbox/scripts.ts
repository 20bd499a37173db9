import { readFileSync } from "node:fs";
import { assetPath } from "../assets.ts";
import { quote } from "./quote.ts";

const read = (name: string): string =>
  readFileSync(assetPath("sandbox-images", "scripts", `${name}.bash`), "utf8");

/** Read at once, so that an upgrade cannot give a running engine scripts that its code does not know. */
const SCRIPTS = {
  control: read("control"),
  side: read("reader") + read("side"),
  terminal: read("terminal"),
  hooks: read("hooks"),
};

/** One of the bash programs that run inside every sandbox, with the variables that it is given. */
export function loadScript(name: keyof typeof SCRIPTS, given: Record<string, string> = {}): string {
  const assignments = Object.entries(given).map(([variable, value]) => `${variable}=${quote(value)}\n`);
  return assignments.join("") + SCRIPTS[name];
}
