// Generates src/gen/ from proto/, given as the descriptor set that hatch_build.py writes.

import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import {
  CodeGeneratorRequestSchema,
  CodeGeneratorResponseSchema,
  FileDescriptorSetSchema,
} from "@bufbuild/protobuf/wkt";

const PLUGIN = "node_modules/@bufbuild/protoc-gen-es/bin/protoc-gen-es";
const RULES = "buf/validate/validate.proto";

export function writeTypes(descriptors) {
  const files = fromBinary(FileDescriptorSetSchema, readFileSync(descriptors)).file;
  // The host checks the rules, so the page does not carry their schema.
  for (const file of files) file.dependency = file.dependency.filter((name) => name !== RULES);
  const request = create(CodeGeneratorRequestSchema, {
    protoFile: files.filter((file) => file.name !== RULES),
    fileToGenerate: files.map((file) => file.name).filter((name) => name.startsWith("moothall/")),
    parameter: "target=ts",
  });
  const input = toBinary(CodeGeneratorRequestSchema, request);
  const output = execFileSync(process.execPath, [PLUGIN], { input, maxBuffer: 1 << 26 });
  const response = fromBinary(CodeGeneratorResponseSchema, output);
  if (response.error) throw new Error(response.error);
  rmSync("src/gen", { recursive: true, force: true });
  mkdirSync("src/gen");
  for (const file of response.file) writeFileSync(`src/gen/${basename(file.name)}`, file.content);
}
