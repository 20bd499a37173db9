import type { Program } from "../../../../protocol/hosted.ts";
import { CLAUDE_CODE } from "./claude-code.ts";
import { CODEX } from "./codex.ts";
import { CUSTOM } from "./custom.ts";
import { OPENCODE } from "./opencode.ts";
import type { Vendor } from "./vendor.ts";

export const VENDORS: Record<Program["name"], Vendor> = {
  "claude-code": CLAUDE_CODE,
  codex: CODEX,
  opencode: OPENCODE,
  custom: CUSTOM,
};
