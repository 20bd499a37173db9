import type { Job } from "../tasks/job.ts";
import { type Block, blocksIn } from "./blocks.ts";
import { IMAGE_TOKENS } from "./size.ts";

/** With more in one request, the service refuses any that is over 2,000 pixels a side. */
export const MAX_IMAGES_IN_WINDOW = 20;

/** For a window's opening: the person's latest images, in an eighth of the window, and any that are yet to be seen. */
export function latestImages({ engine: { journal }, task, root }: Job): Block[] {
  const attached = [...new Set([root.id, task.id])]
    .flatMap((id) => journal.eventsOfType(id, "image.attached"))
    .sort((a, b) => b.seq - a.seq);
  const fitting = Math.floor(task.binding.model.maxContextTokens / 8 / IMAGE_TOKENS);
  const unseen = task.news.filter(({ kind }) => kind === "image").length;
  return [...new Set(attached.map(({ body }) => body))]
    .slice(0, Math.max(unseen, Math.min(fitting, MAX_IMAGES_IN_WINDOW / 2)))
    .reverse()
    .flatMap((body) => blocksIn(journal.blobs, body));
}

export function countImages(blocks: readonly Block[]): number {
  return blocks
    .flatMap((block) =>
      block.type === "tool_result" && Array.isArray(block.content) ? (block.content as Block[]) : block,
    )
    .filter(({ type }) => type === "image").length;
}
