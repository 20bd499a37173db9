// The scripted work: reads, commands and writes, which add about 600 tokens a turn.

export const GOAL = "Tidy up every module, and keep the tests passing.";
export const TURN_MS = 15_000;

const lines = (count, line) => Array.from({ length: count }, (_, index) => `${line(index)}\n`).join("");

export const FILES = {
  "AGENTS.md": lines(80, (rule) => `- Convention ${rule}: keep functions short, and name them well.`),
  "module.js": lines(2000, (field) => `export const field_${field} = compute(${field}, options);`),
};

export function turnOfWork(turn) {
  const size = 5 + ((turn * 37) % 90);
  const calls = [
    { name: "read", input: { path: "module.js", offset: 1 + turn, limit: size } },
    { name: "bash", input: { command: `tail -n +${1 + turn} module.js | head -n ${size}` } },
    { name: "read", input: { path: "module.js", offset: 900 + turn, limit: size } },
    {
      name: "write",
      input: { path: `part-${turn % 40}.js`, content: lines(8, (n) => `step(${turn}, ${n});`) },
    },
  ];
  return { text: `On to step ${turn}.`, calls: [calls[turn % calls.length]] };
}
