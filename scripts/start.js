// `npm start`: the cockpit, or the demo when there is no key. Arguments after `--` go to pitwall.
const hasKey = process.env.ANTHROPIC_API_KEY?.trim() || process.env.ANTHROPIC_AUTH_TOKEN?.trim();
if (process.argv.length === 2 && !hasKey) process.argv.push("demo");
// npm runs scripts in the package's folder, but the project is where the person stands.
process.chdir(process.env.INIT_CWD ?? ".");
await import("../dist/pitwall.js");
