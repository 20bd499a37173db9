import type { Environment } from "../protocol/environment.ts";
import { dotenvValues, type IncludedFile } from "./environment/included-files.ts";

const SECRET_NAME = /SECRET|PASSW(OR)?D|(KEY|TOKEN|PASS|PASSPHRASE|_PWD|CREDENTIAL)S?(_?\d+)?$/i;
const URL_PASSWORD = /^[a-z][\w+.-]*:\/\/[^\s/:@]*:([^\s/@]+)@/i;

/** Values that must not reach a log or a prompt. They are masked before they are first stored. */
export class Secrets {
  readonly #names = new Map<string, string>();
  #pattern: RegExp | undefined;

  /** Takes the variables that are secret by their name, and the passwords in addresses. */
  learnFrom(variables: Environment): void {
    for (const [name, value = ""] of Object.entries(variables)) {
      // A variable such as SSH_KEY_FILE only says where a secret is.
      if (SECRET_NAME.test(name) && !/^[/~]\S*\/\S*$/.test(value))
        for (const spelling of spellingsOf(value.trim())) this.learn(name, spelling);
      this.learn(name, URL_PASSWORD.exec(value)?.[1] ?? "");
    }
  }

  /** Takes the secrets in the files that `.worktreeinclude` gives an agent. */
  learnFromFiles(files: IncludedFile[]): Promise<void> {
    return Promise.resolve(this.learnFrom(dotenvValues(files)));
  }

  learn(name: string, value: string): void {
    // Masking a value such as "postgres" would garble every file that has the word.
    const distinctive = value.length >= 16 || (value.length >= 8 && !/^([a-z]+|\d+)$/i.test(value));
    if (!distinctive || this.#names.has(value)) return;
    this.#names.set(value, name);
    const longestFirst = [...this.#names.keys()].sort((a, b) => b.length - a.length);
    this.#pattern = new RegExp(
      longestFirst.map((known) => known.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|"),
      "g",
    );
  }

  /** The first marker in a text that stands for a known secret. */
  markerIn(text: string): string | undefined {
    return [...text.matchAll(/\[secret (\w+)\]/g)].find(([, name = ""]) =>
      [...this.#names.values()].includes(name),
    )?.[0];
  }

  /** The name of the first known secret whose value is in a text. */
  nameIn(text: string): string | undefined {
    return this.#pattern && this.#names.get(text.match(this.#pattern)?.[0] ?? "");
  }

  mask(text: string): string {
    return this.#pattern
      ? text.replace(this.#pattern, (value) => `[secret ${this.#names.get(value)}]`)
      : text;
  }

  /** Masks every string in a JSON value. */
  maskAll<Value>(value: Value): Value {
    const masked = JSON.stringify(value, (_, part: unknown) =>
      typeof part === "string" ? this.mask(part) : part,
    );
    return JSON.parse(masked) as Value;
  }
}

/** A value of many lines is also seen line by line, and as a file spells it. */
function spellingsOf(value: string): string[] {
  return value.includes("\n")
    ? [value.replaceAll("\n", "\\n"), ...value.split(/\r?\n/).filter((line) => !line.startsWith("-----"))]
    : [value];
}
