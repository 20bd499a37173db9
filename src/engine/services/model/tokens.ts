import type { Block } from "./messages.ts";

/** Low on purpose: code and logs take more tokens than prose, and an estimate must not fall short. */
export const BYTES_PER_TOKEN = 2.5;
/** The most that the service counts for one, after scaling it down. */
export const IMAGE_TOKENS = 4800;
const BLOCK_OVERHEAD = 8;

export function tokensInText(text: string): number {
  return Math.ceil(Buffer.byteLength(text) / BYTES_PER_TOKEN);
}

export function tokensIn(blocks: readonly Block[]): number {
  return blocks.reduce((sum, block) => sum + BLOCK_OVERHEAD + tokensInBlock(block), 0);
}

function tokensInBlock(block: Block): number {
  switch (block.type) {
    case "image":
      return IMAGE_TOKENS;
    case "text":
      return tokensInText(JSON.stringify(block.text));
    case "tool_result":
      return Array.isArray(block.content)
        ? tokensIn(block.content as Block[])
        : tokensInText(JSON.stringify(block.content ?? ""));
    default:
      return tokensInText(JSON.stringify(block));
  }
}
