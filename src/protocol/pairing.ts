import { z } from "zod";
import type { TaskOutcome } from "./commands.ts";

/** 5 MB once it is encoded. */
export const MAX_IMAGE_BYTES = 3_750_000;
export const MAX_IMAGES = 5;
const MAX_ADDRESSES = 50;
const MAX_ADDRESS_LENGTH = 2000;

export const Image = z.object({
  name: z.string().max(255),
  base64: z.string().max((MAX_IMAGE_BYTES / 3) * 4, `An image may have ${MAX_IMAGE_BYTES / 1e6} MB at most.`),
});
export type Image = z.infer<typeof Image>;

/** What comes with the person's words. */
export const Enclosures = z.object({
  images: z.array(Image).max(MAX_IMAGES, `One message takes ${MAX_IMAGES} images at most.`).optional(),
  /** For `web_fetch`. Only the client knows which part of a text the person typed, and which it quoted. */
  addresses: z.array(z.string().max(MAX_ADDRESS_LENGTH)).max(MAX_ADDRESSES).optional(),
});
export type Enclosures = z.infer<typeof Enclosures>;

/** The web addresses in a text, without the sentence's punctuation. Lines quoted with `>` are someone else's. */
export function addressesIn(typed: string): string[] | undefined {
  const found = typed.replace(/^[ \t]*>.*/gm, "").match(/\bhttps?:\/\/[^\s<>"`]+/gi);
  const short = found?.filter(({ length }) => length <= MAX_ADDRESS_LENGTH);
  return short && [...new Set(short.map(withoutPunctuation))].slice(0, MAX_ADDRESSES);
}

function withoutPunctuation(address: string): string {
  const count = (mark: string): number => address.split(mark).length;
  const closesOuter = address.endsWith(")") && count(")") > count("(");
  return closesOuter || /[.,;:!?'*\]]$/.test(address) ? withoutPunctuation(address.slice(0, -1)) : address;
}

const task = z.string();

export const PAIRING_COMMANDS = {
  /** Commits and checks a pairing task's work. */
  "task.finish": z.object({ task }),
  "task.switch": z.object({ task, mode: z.enum(["pairing", "hands-off"]) }),
};

export type PairingResults = Record<keyof typeof PAIRING_COMMANDS | "task.act", TaskOutcome>;
