// OpenRouter, through the Chat Completions library. OpenRouter's own package drops reasoning that repeats an earlier
// fragment, turns broken arguments into `{}`, and takes a stream that stops inside a tool call for a whole one.
import { adapt, type Turn } from "./adapter.ts";
import { chatModel, ChatReader, withReasoning } from "./chat.ts";

interface ChatMessage {
  role: string;
  content: string | { type: string; text?: string }[] | null;
}

export const OPENROUTER = adapt({
  provider: "openrouter",
  load: () => import("@ai-sdk/openai-compatible"),
  baseUrl: (configured) => configured ?? "https://openrouter.ai/api/v1",
  // Not every service behind it does.
  takesImagesInResults: () => false,
  // Its list of models takes any key, and leaves out variants such as `:nitro`.
  lookUp: () => ({ path: "/key" }),

  capabilities: ({ name, plain }) => ({
    thinking: plain ? null : { type: "reasoning" },
    tools: [],
    caches: !plain,
    cacheTtlMs: 5 * 60_000,
    cacheStepTokens: isClaude(name) ? 0 : name.includes("gemini") ? 4096 : 256,
    // The service refuses a request whose limit the account could not pay for.
    outputTokens: plain ? { usual: 8192, most: 8192 } : { usual: 32_000, most: 64_000 },
  }),

  prepare({ createOpenAICompatible }, endpoint, turn) {
    const { model, plain, call } = turn;
    return {
      model: chatModel(createOpenAICompatible, endpoint, model, (body) => ({
        ...body,
        ...(isClaude(model) && !plain && { messages: withBreakpoints(body.messages as ChatMessage[]) }),
        reasoning: reasoningOf(turn),
        usage: { include: true },
      })),
      call: { ...call, prompt: call.prompt.map(withReasoning) },
      reader: new ChatReader(),
    };
  },
});

function isClaude(model: string): boolean {
  return /^~?anthropic\//.test(model);
}

/** The service finds each model's nearest effort. Claude thinks only when asked to. */
function reasoningOf({ model, effort, plain }: Turn): object | undefined {
  if (effort) return { effort: effort === "max" ? "xhigh" : effort };
  return isClaude(model) && !plain ? { enabled: true } : undefined;
}

/** As for Anthropic: after what all agents share, after what a project's tasks share, where the last request ended, and at the end. */
function withBreakpoints(messages: ChatMessage[]): ChatMessage[] {
  const opening = messages.findIndex(({ role }) => role === "user");
  const ends = [messages.findLastIndex(({ role }) => role === "assistant") - 1, messages.length - 1];
  return messages.map((message, index) => {
    const { role, content } = message;
    if (role === "assistant" || content === null) return message;
    // Always a list, so that a message stays the same when its breakpoint moves on.
    const parts = typeof content === "string" ? [{ type: "text", text: content }] : content;
    const isBreakpoint = (at: number): boolean =>
      (at === 0 && (role === "system" || index === opening)) ||
      (at === parts.length - 1 && ends.includes(index));
    const marked = parts.map((part, at) =>
      isBreakpoint(at) ? { ...part, cache_control: { type: "ephemeral" } } : part,
    );
    return { ...message, content: marked };
  });
}
