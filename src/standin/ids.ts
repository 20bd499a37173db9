import { randomBytes } from "node:crypto";

/** Random, so that ids stay unique in a conversation that outlives the stand-in. */
export function newId(kind: "msg" | "req" | "toolu" | "srvtoolu"): string {
  return `${kind}_01${randomBytes(11).toString("hex")}`;
}
