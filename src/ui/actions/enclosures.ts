import { createHash } from "node:crypto";
import { Failure } from "../../protocol/failure.ts";
import { addressesIn, MAX_IMAGES } from "../../protocol/enclosures.ts";
import type { Enclosures, Image } from "../../protocol/pairing.ts";
import { perObject } from "../content/memo.ts";
import type { Cockpit } from "../store.ts";

// An image stands in a draft as a mark, which can be moved and deleted like any word. The mark names bytes that
// this cockpit holds, and no file, so text from elsewhere cannot attach anything.

const MARK = /\[image [^[\]\n]{1,60} #[\da-f]{6}\]/g;
const MAX_HELD = 20;

const heldBy = perObject(() => ({
  images: new Map<string, Image>(),
  /** Addresses that pitwall itself put into a draft. */
  untyped: new Set<string>(),
}));

export function markFor(cockpit: Cockpit, image: Image): string {
  const { images } = heldBy(cockpit);
  const digest = createHash("sha256").update(image.base64).digest("hex").slice(0, 6);
  const mark = `[image ${image.name.replace(/[[\]\p{Cc}]/gu, "_").slice(-60)} #${digest}]`;
  images.delete(mark);
  images.set(mark, image);
  for (const oldest of [...images.keys()].slice(0, -MAX_HELD)) images.delete(oldest);
  return mark;
}

export function noteUntyped(cockpit: Cockpit, text: string): void {
  for (const address of addressesIn(text) ?? []) heldBy(cockpit).untyped.add(address);
}

/** `typed` is the part of a message that the person wrote. */
export function enclosuresOf(cockpit: Cockpit, typed: string): Enclosures {
  const { images: held, untyped } = heldBy(cockpit);
  const images = [...new Set(typed.match(MARK))].map((mark) => {
    const image = held.get(mark);
    if (image) return image;
    throw new Failure("usage", `This cockpit no longer holds ${mark}. Delete that, and add the image again.`);
  });
  if (images.length > MAX_IMAGES)
    throw new Failure("usage", `One message takes ${MAX_IMAGES} images at most.`);
  return {
    images: images.length > 0 ? images : undefined,
    addresses: addressesIn(typed)?.filter((address) => !untyped.has(address)),
  };
}
