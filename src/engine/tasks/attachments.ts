import type { NewEvent } from "../../protocol/events.ts";
import { UsageError } from "../../protocol/failure.ts";
import { headline } from "../../protocol/text.ts";
import type { Actor, Attachments, Image } from "../../protocol/values.ts";
import type { Journal } from "../services/journal/journal.ts";
import { fitImage, isImage } from "../services/model/fit-image.ts";
import { type Block, blocksIn, imageBlock, imagesAmong, tagged } from "../services/model/messages.ts";
import type { Services } from "../services/services.ts";

/**
 * Scales the images, and refuses at once one that cannot be shown. Returns a maker of the events that hand them to a
 * task and, relayed, to its open subtasks.
 */
export async function checkAttachments(
  { journal, secrets }: Pick<Services, "journal" | "secrets">,
  { images = [], addresses: typed = [] }: Attachments,
  by: Actor,
): Promise<(task: string, relayed?: boolean) => NewEvent[]> {
  const checked = await Promise.all(images.map(checkImage));
  // A secret is never stored, and the agent only ever sees its marker.
  const addresses = typed.filter((address) => secrets.mask(address) === address);
  return (task, relayed = false) => [
    ...checked.map(({ name, blocks }): NewEvent => ({
      type: "image.attached",
      ...{ task, name, relayed },
      body: journal.blobs.put(blocks),
    })),
    ...(addresses.length > 0 && !relayed ? [{ type: "addresses.typed", task, addresses, by } as const] : []),
  ];
}

/** What these events handed over, for the person to send again. */
export function attachmentsIn({ blobs }: Journal, events: NewEvent[]): Required<Attachments> {
  return {
    images: events
      .filter((event) => event.type === "image.attached")
      .flatMap(({ name, body }) =>
        imagesAmong(blocksIn(blobs, body)).map(({ source }) => ({ name, base64: source.data })),
      ),
    addresses: events.flatMap((event) => (event.type === "addresses.typed" ? event.addresses : [])),
  };
}

async function checkImage({ name: given, base64 }: Image): Promise<{ name: string; blocks: Block[] }> {
  const name = headline(given, 100);
  const bytes = Buffer.from(base64, "base64");
  if (!isImage(bytes))
    throw new UsageError(`${name} is not a PNG, JPEG, GIF or WebP image. Text can go in the message.`);
  const fitted = await fitImage(bytes);
  if ("problem" in fitted) throw new UsageError(`${name} ${fitted.problem}`);
  return {
    name,
    // The words come last, since only they can carry a cache breakpoint.
    blocks: [
      imageBlock(fitted.image),
      ...tagged("pitwall", `The developer attached the image above: ${name}, ${fitted.size}.`),
    ],
  };
}
