// Bundles src/ into dist/, with the licences of all that goes in.

import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const { metafile } = await build({
  entryPoints: ["src/main.tsx"],
  outdir: "dist",
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  legalComments: "eof",
  metafile: true,
});

const folders = Object.keys(metafile.inputs).flatMap(
  (path) => path.match(/^.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? [],
);
const notices = [...new Set(folders)].sort().flatMap((folder) =>
  readdirSync(folder)
    .filter((name) => /^(licen[cs]e|notice)(\.|$)/i.test(name))
    .sort()
    .map(
      (name) =>
        `== ${folder.split("node_modules/").at(-1)}/${name}\n\n${readFileSync(`${folder}/${name}`, "utf8").trim()}\n`,
    ),
);
writeFileSync("dist/LICENSES.txt", notices.join("\n"));
