// The entry of dist/ai-sdk.js. The build points the engine's imports of these packages at it.
export { createGoogleGenerativeAI } from "@ai-sdk/google";
export { createOpenAI } from "@ai-sdk/openai";
export { createOpenAICompatible } from "@ai-sdk/openai-compatible";
