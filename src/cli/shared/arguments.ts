import { InvalidArgumentError } from "commander";
import { addressesIn } from "../../protocol/attachments.ts";
import { PROVIDER_NAMES, type ProviderName } from "../../protocol/providers.ts";
import type { Attachments } from "../../protocol/values.ts";

// Arguments and options that several commands take.

export const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export const ATTACH_OPTION = {
  "--attach <image>": {
    description: "show the agent a PNG, JPEG, GIF or WebP file; may be repeated",
    parse: repeated,
  },
};

export interface AttachOption {
  attach?: string[];
}

export const MODEL_OPTIONS = {
  "--model <name>": "the model, in place of the agent's or the config's",
  "--provider <name>": { description: "who serves the model", choices: PROVIDER_NAMES },
};

export interface ModelOptions {
  model?: string;
  provider?: ProviderName;
}

export const READ_OPTIONS = {
  "--read-branch <name>": {
    description: "let the agent read a local branch; may be repeated",
    parse: repeated,
  },
  "--read-repo <folder>": {
    description: "let the agent read another repository, as committed; may be repeated",
    parse: repeated,
  },
};

export interface ReadOptions {
  readBranch?: string[];
  readRepo?: string[];
}

/** The words as one text, or standard input for a lone `-`. */
export async function textArgument(words: string[]): Promise<string> {
  const text = words.join(" ");
  if (text !== "-") return text;
  const { readTextStream } = await import("../../engine/base/encoding.ts");
  return (await readTextStream(process.stdin, "Standard input")).trimEnd();
}

export function parseAmount(text: string): number {
  const amount = Number(text.replace(/^\$/, ""));
  if (!(amount > 0 && amount < Infinity))
    throw new InvalidArgumentError("Give a number above zero, such as 5 or 2.50.");
  return amount;
}

/** Addresses count only in the arguments. What is piped in may be anyone's text. */
export async function attachmentsOf(words: string[], { attach }: AttachOption): Promise<Attachments> {
  const addresses = addressesIn(words.join(" "));
  if (!attach) return { addresses };
  const { readImageFile } = await import("../../ui/desktop/images.ts");
  return { images: attach.map(readImageFile), addresses };
}
