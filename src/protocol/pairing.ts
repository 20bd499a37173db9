import { z } from "zod";
import type { TaskOutcome } from "./commands.ts";
import { MAX_ADDRESS_LENGTH, MAX_ADDRESSES, MAX_IMAGE_BYTES, MAX_IMAGES } from "./enclosures.ts";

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

const task = z.string();

export const PAIRING_COMMANDS = {
  /** Commits and checks a pairing task's work. */
  "task.finish": z.object({ task }),
  "task.switch": z.object({ task, mode: z.enum(["pairing", "hands-off"]) }),
};

export type PairingResults = Record<keyof typeof PAIRING_COMMANDS | "task.act", TaskOutcome>;
