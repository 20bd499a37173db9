// A process that holds one sandbox, for tests that kill the engine or run it as another user.
// Prints the first command's output and limits as JSON, then leaves the second command running.
import { chooseBackend } from "../../src/sandbox/registry.ts";
import { openSandbox } from "../../src/sandbox/open.ts";

const { name, host, spec, first, second } = JSON.parse(process.argv[2]);
const backend = await chooseBackend(name, host);
const { shell, limitsHit } = await openSandbox(backend, spec, { onProgress: () => undefined });
const timeoutMs = 3_600_000;
const { output } = await shell.run(first, { timeoutMs });
console.log(JSON.stringify({ output, hit: await limitsHit(), limits: backend.limits }));
await shell.run(second, { timeoutMs });
await backend.removeWorkspace(spec.workspace);
