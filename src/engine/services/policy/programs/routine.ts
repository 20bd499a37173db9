import { phrases } from "./table.ts";

/**
 * Commands whose further arguments vary from run to run without changing what kind of thing they do, so
 * "always" may end their rule in `*`. A `?` stands for a name that the rule keeps, such as a script's.
 */
export const ROUTINE = phrases(
  "npm|pnpm|yarn|bun test|install|ci|add|lint|build",
  "npm|pnpm|yarn|bun|mise run ?",
  "make|just ?",
  "cargo build|check|test|clippy|fmt|doc|bench",
  "go build|test|vet|fmt|generate",
  "go mod tidy|download",
  "pip|pip3 install",
  "uv sync|add",
  "git add|commit|fetch|merge|cherry-pick|mv",
  "gh pr|issue create|comment|view|list",
  "gh pr diff|checks",
  "pytest|unittest|tox|ruff|mypy|black|vitest|jest|mocha|tsc|eslint|prettier|gofmt|golangci-lint|rspec|mkdir",
);

/** What may come before a routine command. */
export const RUNNERS = phrases("npx", "pnpm|bundle exec", "uv|poetry run", "python|python3 -m");

/** Without a file to run, these take their program from elsewhere, so even an exact rule would allow anything. */
export const INTERPRETERS = /^((ba|da|z|k|mk|a|fi)?sh|python[\d.]*|node|deno|bun|ruby|perl|php|lua|sudo|su)$/;
