import { parseAuthority } from "../../services/network/hosts.ts";
import { matchLoosely, parseRule } from "../../services/policy/rules.ts";

export type List = "allow" | "ask" | "deny";

/** `program` names what a rule about the shell or the web was for, even one that could not be taken. */
export type Translation = ({ rule: string } | { reason: string }) & { program?: string };

const SHELL_SYNTAX = /[|&;<>()$`\n]/;
const QUOTED = /'[^']*'|"[^"$`]*"/g;
const SERVER_TOOL = /^mcp__[\w-]+(__\*)?$/;
/** What Claude Code's `*` may stand for, as it runs across words. */
const FILLINGS = ["", "x", "x y", "x -z y"];

const NO_PATH_RULES =
  "pitwall has no rules for paths. An agent sees only committed files and those in .worktreeinclude.";

/** An allow rule may come out allowing less, and the others stopping more. Never the other way round. */
export function translateRule(list: List, written: string): Translation {
  const [, tool = "", inner] = /^([^(]*)(?:\(([^]*)\))?$/.exec(written.trim()) ?? [];
  if (tool === "Bash")
    return shellRule(
      list,
      (inner ?? "*")
        .trim()
        .replace(/\\([()])/g, "$1")
        .replace(/:\*$/, " *"),
    );
  if (inner === undefined && (SERVER_TOOL.test(tool) || (list !== "allow" && /^mcp__[\w*-]+$/.test(tool))))
    return { rule: tool };
  if (["Read", "Edit", "Write", "MultiEdit", "NotebookEdit", "Glob", "Grep"].includes(tool))
    return { reason: NO_PATH_RULES };
  return tool === "WebFetch" ? fetchRule(inner) : { reason: "pitwall has no such tool, or no rules for it." };
}

function fetchRule(inner = "domain:*"): Translation {
  const program = "web_fetch";
  const [, host = ""] = /^domain:\s*(\S+)$/.exec(inner.trim()) ?? [];
  const name = host.replace(/^\*\./, "");
  return host === "*" || (!name.includes("*") && parseAuthority(name))
    ? { program, rule: `${program} ${host}` }
    : { program, reason: "pitwall's rules name a host or *.host." };
}

function shellRule(list: List, pattern: string): Translation {
  const words = parseRule(pattern).words;
  const program = /^[\w./-]+(?=\s|$)/.exec(pattern)?.[0] ?? "*";
  if (words.length === 0) return { reason: "It names no command." };
  if (SHELL_SYNTAX.test(pattern.replace(QUOTED, "")))
    return { program, reason: "pitwall's rules match one command, without pipes, lists or variables." };
  // `ls*` goes on over later words, and in pitwall that takes a star of its own.
  const rule = /[^\s\\]\*$/.test(pattern) ? `${pattern} *` : pattern;
  if (list === "allow") {
    if (pattern === "*") return { reason: 'It would end every question. Mode "auto" comes closest.' };
    const isLoose = /(^|\s)\*\s/.test(pattern) || /\*.*\s\*$/.test(pattern);
    return isLoose
      ? { reason: "Here a lone * also matches nothing, so it would allow more." }
      : { rule, program };
  }
  const wide = rule.replace(/(?<=^|\s)\*(?=\S)/g, "* *").replace(/(?<=\S)\* (?!\*)/g, "* * ");
  const samples = FILLINGS.map((filling) => parseRule(pattern.replaceAll("*", filling)).words);
  const stopsAll = samples.every(
    (sample) => sample.length === 0 || matchLoosely(parseRule(wide), sample) === "yes",
  );
  return stopsAll
    ? { rule: wide, program }
    : { program, reason: "Here a * inside a word stays in that word, so it would stop less." };
}
