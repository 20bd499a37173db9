// How many images a request may carry. Services limit their number and a request's bytes, whatever the tokens.
import { type BoundModel, modelInWords, withLearnt } from "../../../protocol/models.ts";
import type { RuntimeSession } from "../../../protocol/state.ts";
import { type Block, imagesAmong } from "../../services/model/messages.ts";
import type { AgentState } from "./state.ts";
import { pendingContent } from "./window.ts";

/** In base64. The strictest services take 50 images, and 20 MB with the text. */
const IN_A_WINDOW = { count: 50, bytes: 18e6 };
/** A new window opens with these, beside the person's own. */
const IN_A_REPLY = { count: 20, bytes: 6e6 };

/** Whether new images would take the next request past what a service takes. */
export function hasTooManyImages(agent: AgentState, session: RuntimeSession): boolean {
  const pending = pendingContent(agent, session);
  if (session.turns === 0 || imagesAmong(pending).length === 0) return false;
  return exceeds([...agent.transcript.messages.flatMap(({ content }) => content), ...pending], IN_A_WINDOW);
}

export function areTooManyForAReply(results: Block[]): boolean {
  return exceeds(results, IN_A_REPLY);
}

/** After `model` has refused a request for its images. False when that had none, so that the cause is another. */
export function omitImages(agent: AgentState, model: BoundModel, reason: string): boolean {
  const { context } = agent;
  // Of several helpers, the first has done this.
  if (agent.model.takesImages !== false)
    context.record(
      agent.bound(withLearnt(context.task.binding.model, context.role, { takesImages: false })),
      context.finding(`${reason} ${modelInWords(model)} goes on without them, and is told so.`),
    );
  return model.takesImages !== false;
}

function exceeds(blocks: Block[], most: { count: number; bytes: number }): boolean {
  const images = imagesAmong(blocks);
  const bytes = images.reduce((sum, { source }) => sum + source.data.length, 0);
  return images.length > most.count || bytes > most.bytes;
}
