import type { Outcome } from "./outcome.ts";

const PLAN = /^(TAP version \d+|1\.\.\d+)/m;
const POINT = /^(\s*)(not )?ok(?= |$)(?: \d+)?(?: -)? ?((?:\\.|[^#\\])*)(?:#\s*(.*))?$/;
/** Bookkeeping of Node's test runner. */
const NOISE = /^(duration_ms|type|failureType|code|operator):/;

interface Point extends Outcome {
  indent: number;
  children: Point[];
  /** Its subtests follow it, in braces. Otherwise they came before it. */
  opensBlock: boolean;
}

/** Gives nothing for text without a TAP plan or version line. */
export function readTap(text: string): Outcome[] {
  if (!PLAN.test(text)) return [];
  const points: Point[] = [];
  /** How far the YAML block that is being read is indented. */
  let block: number | null = null;
  for (const line of text.split("\n")) {
    const indent = line.search(/\S|$/);
    const last = points.at(-1);
    if (block !== null && (indent >= block || !line.trim())) {
      const own = line.slice(block);
      if (own === "...") block = null;
      else if (last && !NOISE.test(own)) last.detail += `${own}\n`;
      continue;
    }
    block = indent > 0 && line.trim() === "---" ? indent : null;
    const point = readPoint(line);
    if (point) {
      point.children = takeDeeper(points, indent);
      points.push(point);
    } else if (line.trim() === "}") {
      const children = takeDeeper(points, indent);
      const parent = points.at(-1);
      if (parent?.opensBlock) parent.children = children;
      else points.push(...children);
    } else if (last?.status === "failed" && /^\s*# (?!Subtest:|\w+ +[\d.]+$)/.test(line)) {
      last.detail += `${line.trim().slice(2)}\n`;
    }
  }
  return points.flatMap((point) => leavesOf(point, ""));
}

function readPoint(line: string): Point | null {
  const [whole, indent = "", not, name = "", directive = ""] = POINT.exec(line) ?? [];
  if (!whole) return null;
  return {
    name: name.replace(/\\(.)/g, "$1").replace(/ \{$/, "").trim(),
    status: /^(skip|todo)/i.test(directive) ? "skipped" : not ? "failed" : "passed",
    detail: "",
    indent: indent.length,
    children: [],
    opensBlock: line.endsWith(" {"),
  };
}

function takeDeeper(points: Point[], indent: number): Point[] {
  return points.splice(points.findLastIndex((point) => point.indent <= indent) + 1);
}

/** A group counts as a test only when it failed for a reason of its own, such as a hook. */
function leavesOf({ name: own, status, detail, children }: Point, prefix: string): Outcome[] {
  const name = prefix + own;
  const leaves = children.flatMap((child) => leavesOf(child, `${name} > `));
  const failedAlone = status === "failed" && !leaves.some((leaf) => leaf.status === "failed");
  return children.length === 0 || failedAlone ? [...leaves, { name, status, detail }] : leaves;
}
