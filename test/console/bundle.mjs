#!/usr/bin/env node
// Builds the console's libraries/ from the lock file, with their licences.
// They are committed, so that `go build` needs no Node.js. With --check it only compares.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buildSync } from "esbuild";

const here = import.meta.dirname;
const libraries = join(here, "../../internal/api/console/web/libraries");
const [files, packages] = [new Map(), new Set()];

for (const list of readdirSync(libraries).filter((name) => name.endsWith(".d.ts"))) {
  const { outputFiles, metafile } = buildSync({
    stdin: { contents: readFileSync(join(libraries, list), "utf8"), resolveDir: here },
    banner: { js: `// Built from ${list} by test/console/bundle.mjs. The licences are in LICENSES.txt.` },
    absWorkingDir: here, bundle: true, minify: true, format: "esm", metafile: true, write: false,
  });
  files.set(list.replace(/d\.ts$/, "js"), outputFiles[0].text);
  for (const input of Object.keys(metafile.inputs)) packages.add(/^node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0]);
}

function licence(directory) {
  const read = (name) => readFileSync(join(here, directory, name), "utf8");
  const { name, version } = JSON.parse(read("package.json"));
  return `== ${name} ${version}\n\n${read(readdirSync(join(here, directory)).find((file) => file.startsWith("LICENSE"))).trim()}\n`;
}
files.set("LICENSES.txt", [...packages].filter(Boolean).sort().map(licence).join("\n"));

for (const [name, content] of files) {
  if (!process.argv.includes("--check")) writeFileSync(join(libraries, name), content);
  else if (readFileSync(join(libraries, name), "utf8") !== content) throw new Error(`libraries/${name} is not what the lock file gives: run test/console/bundle.mjs`);
}
