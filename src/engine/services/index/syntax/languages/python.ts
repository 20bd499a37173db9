import type { Node } from "web-tree-sitter";
import {
  type Collector,
  each,
  field,
  nameOf,
  type Rules,
  signatureOf,
  typeOf,
  typesOf,
  valueOf,
} from "../collector.ts";
import { EVERYTHING } from "../facts.ts";

function bindAll(pattern: Node | null, file: Collector): void {
  if (file.scopeKind === "code") for (const name of pattern?.text.split(/[\s,()*]+/) ?? []) file.bind(name);
}

function bindParameters(node: Node, file: Collector): void {
  for (const parameter of field(node, "parameters")?.namedChildren ?? []) {
    const { text } = parameter;
    file.bind(/\w+/.exec(text)?.[0], text.includes(":") ? typeOf(field(parameter, "type")) : undefined);
  }
}

function imported(node: Node): [name: string, alias?: string][] {
  return node.childrenForFieldName("name").map(({ text }) => text.split(/\s+as\s+/) as [string, string?]);
}

export const PYTHON: Rules = {
  function_definition(node, file) {
    file.define(node, nameOf(node), "function", signatureOf(node));
    bindParameters(node, file);
  },
  class_definition(node, file) {
    const bases = field(node, "superclasses")?.namedChildren ?? [];
    file.define(node, nameOf(node), "class", { bases: typesOf(bases), body: field(node, "body") });
    for (const base of bases) file.mention(base);
  },
  lambda(node, file) {
    file.open(node);
    bindParameters(node, file);
  },
  assignment(node, file) {
    const left = field(node, "left");
    const [, self, name] = /^(self\.)?([\p{L}\w]+)$/u.exec(left?.text ?? "") ?? [];
    if (!name) return bindAll(left, file);
    const type = typeOf(field(node, "type")) ?? valueOf(field(node, "right"));
    if (self) file.assignField(node, name, type);
    else file.declare(node, name, type);
  },
  ...each(["for_statement", "for_in_clause"], (node, file) => bindAll(field(node, "left"), file)),
  as_pattern_target: bindAll,
  call: (node, file) => file.call(node, field(node, "function")),
  decorator(node, file) {
    if (!node.text.includes("(")) file.call(node, node.firstNamedChild);
  },
  type: (node, file) => file.mention(node),
  import_statement(node, file) {
    for (const [module, alias] of imported(node)) {
      const [top] = module.split(".");
      file.import(alias ?? module, module);
      if (!alias && top !== module) file.import(top, top);
    }
  },
  import_from_statement(node, file) {
    const module = field(node, "module_name")?.text;
    const names = imported(node);
    if (names.length === 0) file.import(EVERYTHING, module);
    for (const [name, alias] of names) file.import(alias ?? name, module, name);
  },
};
