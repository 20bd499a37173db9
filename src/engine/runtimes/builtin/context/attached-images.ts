import type { TaskHandle } from "../../../workspace/task-handle.ts";
import { type Block, blocksIn } from "../../../services/model/messages.ts";
import { IMAGE_TOKENS } from "../../../services/model/tokens.ts";

/** Well under the 20 in one request, above which the service refuses any that is over 2,000 pixels a side. */
const MAX_CARRIED_OVER = 10;

/** For a window's opening: the person's latest images, in an eighth of the window, and any that are yet to be seen. */
export function latestImages({ journal, task, root }: TaskHandle): Block[] {
  const attached = [...new Set([root.id, task.id])]
    .flatMap((id) => journal.eventsOfType(id, "image.attached"))
    .sort((a, b) => b.seq - a.seq);
  const fitting = Math.floor(task.binding.model.maxContextTokens / 8 / IMAGE_TOKENS);
  const unseen = task.messages.filter(({ kind }) => kind === "image").length;
  return [...new Set(attached.map(({ body }) => body))]
    .slice(0, Math.max(unseen, Math.min(fitting, MAX_CARRIED_OVER)))
    .reverse()
    .flatMap((body) => blocksIn(journal.blobs, body));
}

export function holdsImage(block: Block): boolean {
  if (block.type !== "tool_result") return block.type === "image";
  return Array.isArray(block.content) && block.content.some(({ type }) => type === "image");
}
