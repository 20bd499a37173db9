import { grammarOf } from "../syntax/grammar-of.ts";

/** What a file is for, going by its path. */
export type Role = "source" | "test" | "aside" | "text";

const TEST =
  /^testing\/|(^|\/)(tests?|__tests__|specs?|testdata|e2e|fixtures|\w+[_-]tests)\/|(^|\/)(test_[^/]*|conftest\.py|tests\.(py|rs))$|[._-](test|spec)\.\w+$|Tests?\.java$/;
const ASIDE =
  /^(docs?|examples?|samples?|demos?|tutorials?|galleries|bench(marks?)?)\/|(^|\/)(examples?|benchmarks?|benches|_?vendor(ed)?|third[_-]?party|extern(als?)?)\//;
/** Code without a grammar here. */
const OTHER_CODE =
  /\.(pyx|rb|php|cs|kt|swift|scala|m|mm|sh|bash|lua|pl|exs?|erl|hs|ml|clj|dart|zig|r|jl|sql|vue|svelte|tf|proto)$/;

const roles = new Map<string, Role>();

export function roleOf(file: string): Role {
  let role = roles.get(file);
  if (!role) roles.set(file, (role = roleByPath(file)));
  return role;
}

function roleByPath(file: string): Role {
  if (!grammarOf(file) && !OTHER_CODE.test(file)) return "text";
  // A Java package may well be called `example`, and a Python library may ship its tools for testing as `test`.
  const outsidePackages = file.replace(/(?<=\/java\/).*\/|(?<=\/)test\/(?=[^/]+\.py$)/, "");
  if (TEST.test(outsidePackages)) return "test";
  return ASIDE.test(outsidePackages) || /\.(d\.ts|pyi)$/.test(file) ? "aside" : "source";
}
