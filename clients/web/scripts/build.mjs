// Usage: node scripts/build.mjs DESCRIPTOR_SET OUTPUT_FOLDER

import { copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";
import { writeTypes } from "./types.mjs";

const [descriptors, outdir] = process.argv.slice(2);

/** The licences of the packages in the bundle, which must travel with it. */
function licences(inputs) {
  const folders = inputs.map((path) => path.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0]);
  return [...new Set(folders)].filter(Boolean).map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(`${folder}/package.json`));
    const texts = readdirSync(folder)
      .filter((file) => /^licen[cs]e/i.test(file))
      .map((file) => readFileSync(`${folder}/${file}`, "utf8"));
    return [`${name} ${version}: ${license}`, ...texts].join("\n\n");
  });
}

writeTypes(descriptors);
const { metafile } = await build({
  entryPoints: [
    { in: "src/main.tsx", out: "app" },
    { in: "src/styles/all.css", out: "app" },
  ],
  outdir,
  bundle: true,
  minify: true,
  metafile: true,
  format: "esm",
  target: ["chrome108", "firefox115", "safari16.4"],
  logLevel: "warning",
});
writeFileSync(`${outdir}/licences.txt`, licences(Object.keys(metafile.inputs)).join("\n\n\n"));
for (const name of ["icon.svg", "index.html"]) copyFileSync(`src/${name}`, `${outdir}/${name}`);
