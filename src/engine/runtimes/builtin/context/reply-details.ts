import { z } from "zod";
import type { ReplyDetails } from "../../../../protocol/events.ts";
import { shorten } from "../../../../protocol/text.ts";
import type { Blobs } from "../../../services/journal/blobs.ts";
import { blocksIn } from "../../../services/model/messages.ts";

const MAX_LENGTH = 20_000;

const Change = z.union([
  z.object({ path: z.string(), old_text: z.string(), new_text: z.string() }),
  z.object({ path: z.string(), content: z.string() }),
]);

/** What a stored reply holds besides its words. */
export function replyDetails(blobs: Blobs, body: string): ReplyDetails {
  const blocks = blocksIn(blobs, body);
  const edits = blocks.flatMap((block) => {
    if (block.type !== "tool_use" || !["edit", "write"].includes(block.name)) return [];
    const { data } = Change.safeParse(block.input);
    if (!data) return [];
    const [before, after] = "content" in data ? ["", data.content] : [data.old_text, data.new_text];
    return {
      call: block.id,
      path: data.path,
      before: shorten(before, MAX_LENGTH),
      after: shorten(after, MAX_LENGTH),
    };
  });
  const thinking = blocks.flatMap((block) => (block.type === "thinking" ? block.thinking : []));
  return { thinking: shorten(thinking.join("\n\n"), MAX_LENGTH), edits };
}
