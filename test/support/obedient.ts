import { bash, call, say } from "../../src/standin/script.ts";

const thinking = (reply) => ({ ...reply, thinking: "Let me see." });

/** Does what the person's latest words say, whatever came before. */
export function obedient({ heard, headers }) {
  if (headers["x-pitwall-purpose"] === "summary") return say("So far: a file.");
  const [, name] = /write (\w+)\n<\/(?:goal|instruction)>(?![^]*<instruction>)/.exec(heard) ?? [];
  if (name) return thinking(bash(`echo 'the line that belongs in ${name}' > ${name}.txt`));
  if (heard.includes("take a note"))
    return call("notes", { add: [{ kind: "decision", text: "tabs it is" }] });
  if (heard.includes("search your memory")) return call("recall", { query: "beta" });
  if (heard.includes("look round")) return bash("ls *.txt");
  return thinking(say("Done that."));
}
