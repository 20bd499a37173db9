import path from "node:path";
import sharp from "sharp";
import { bash, call, explore, say } from "../../src/standin/script.ts";
import { hostedWorld } from "../hosted/support.ts";
import { direct } from "../support/direct.ts";
import { writeFiles } from "../support/world.ts";

export const SECRET = "learnt-only-later-4711";

/** t1 has an image, a helper, a turn that was taken back and two sessions. t2 is a plan.
 * In t3, the built-in agent and a hosted one compete. */
export async function worldWithHistory() {
  const subtasks = [{ id: "a", title: "The one part", check: "test -e a" }];
  const world = await hostedWorld({
    files: { "README.md": "# sample\n", ".gitignore": ".env\n", ".worktreeinclude": ".env\n" },
    plays: {
      Look: [
        { thinking: "A helper can read it.", ...explore("What does the readme say?") },
        bash(`echo ${SECRET}; false`, "Trying."),
        say("Seen."),
        ({ headers }) =>
          say(headers["x-pitwall-purpose"] === "summary" ? "A summary." : "An answer to forget."),
      ],
      "What does the readme say?": [call("read", { path: "README.md" }), say("It says sample.")],
      "Go on afresh, in a new window": [say("Gone on.")],
      Compete: [
        { text: "Both at once.", calls: [bash("touch b"), bash("echo c")].flatMap(({ calls }) => calls) },
        say("Made b."),
      ],
      Planning: [call("plan", { subtasks }), say("Planned.")],
      "The one part": [bash("touch a"), say("Made a.")],
    },
  });
  const { request, run, say: tell, wait, approve } = direct(world);
  const picture = await sharp({ create: { width: 8, height: 8, channels: 3, background: "red" } })
    .png()
    .toBuffer();
  await run("Look", { images: [{ name: "red.png", base64: picture.toString("base64") }] });
  await tell("A message to forget");
  await request("conversation.rewind", { task: "t1" });
  await request("task.compact", { task: "t1" });
  await tell("Go on afresh, in a new window");
  await run("Planning", { plan: true });
  await approve("a1");
  await wait("t2");
  await run("Compete", { agents: ["default", "scripted"] });
  writeFiles(world.repo, { ".env": `API_TOKEN=${SECRET}\n` });
  const save = async (task) => {
    const file = path.join(world.folder, `${task}.json`);
    return { file, ...(await world.pitwall(["log", task, "--format", "atif", "--output", file])) };
  };
  return { ...world, save };
}
