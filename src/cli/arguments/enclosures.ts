import { Option } from "commander";
import { addressesIn } from "../../protocol/attachments.ts";
import type { Attachments } from "../../protocol/values.ts";
import { readImageFile } from "../../ui/desktop/images.ts";

export interface AttachOption {
  attach?: string[];
}

export function attachOption(): Option {
  return new Option(
    "--attach <image>",
    "show the agent a PNG, JPEG, GIF or WebP file; may be repeated",
  ).argParser((file: string, earlier: string[] | undefined) => [...(earlier ?? []), file]);
}

/** Addresses count only in the arguments. What is piped in may be anyone's text. */
export function enclosuresOf(words: string[], { attach }: AttachOption): Attachments {
  return { images: attach?.map(readImageFile), addresses: addressesIn(words.join(" ")) };
}
