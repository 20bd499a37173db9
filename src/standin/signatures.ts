import { createHash } from "node:crypto";
import type { ThinkingBlock } from "./request.ts";

const DIGEST_CHARS = 16;
const NO_PREVIOUS = "none";

interface Claims {
  /** Digest of the tools, system prompt and messages before the block, thinking left out. */
  prefix: string;
  /** Checksum of the thinking block before it. */
  previous: string;
  /** What the thinking cost. Its text may be withheld, yet it is billed again as input. */
  tokens: number;
  /** Digest of the other claims and the visible text. It has no secret, so it holds across restarts. */
  checksum: string;
}

/** Follows a conversation block by block, checking the thinking in it and signing new thinking. */
export class ThinkingChain {
  private readonly prefix = createHash("sha256");
  private previous = NO_PREVIOUS;

  /** Adds a block other than thinking. */
  extend(content: string): void {
    this.prefix.update(`${content}\n`);
  }

  /** A digest of the conversation so far. */
  digest(): string {
    return this.prefix.copy().digest("hex").slice(0, DIGEST_CHARS);
  }

  sign(text: string, tokens: number): string {
    const claims = { prefix: this.digest(), previous: this.previous, tokens };
    this.previous = checksumOf(claims, text);
    return Buffer.from([claims.prefix, claims.previous, tokens, this.previous].join(".")).toString("base64");
  }

  /** A valid block becomes the chain's latest. */
  admit(block: ThinkingBlock): "valid" | "forged" | "unbound" {
    const claims = claimsOf(block);
    if (claims.checksum !== checksumOf(claims, block.type === "thinking" ? block.thinking : ""))
      return "forged";
    // The oldest thinking may be left out, so the first block present may follow any other.
    const follows = this.previous === NO_PREVIOUS || claims.previous === this.previous;
    if (!follows || claims.prefix !== this.digest()) return "unbound";
    this.previous = claims.checksum;
    return "valid";
  }
}

export function thinkingTokens(block: ThinkingBlock): number {
  return claimsOf(block).tokens;
}

function claimsOf(block: ThinkingBlock): Claims {
  const signature = block.type === "thinking" ? block.signature : block.data;
  const decoded = Buffer.from(signature, "base64");
  // Node's decoder skips stray characters, which would let a damaged signature pass.
  const fields = decoded.toString("base64") === signature ? decoded.toString().split(".") : [];
  const [prefix = "", previous = "", tokens, checksum = ""] = fields;
  return { prefix, previous, tokens: Number(tokens), checksum };
}

function checksumOf({ prefix, previous, tokens }: Omit<Claims, "checksum">, text: string): string {
  return createHash("sha256")
    .update([prefix, previous, tokens, text].join("."))
    .digest("hex")
    .slice(0, DIGEST_CHARS);
}
